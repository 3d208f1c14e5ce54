;;; hamwise.el --- Report spam from notmuch  -*- lexical-binding: t -*-
;; Load it from your init file, with hamwise-notmuch on your PATH.
;; S teaches spam and H teaches ham: the message shown, or the thread in a list of results.

(require 'notmuch)

(defun hamwise-teach (label)
  "Teach hamwise that the mail at point is LABEL, which is \"spam\" or \"ham\"."
  (let ((query (if (derived-mode-p 'notmuch-search-mode)
                   (notmuch-search-find-thread-id)
                 (notmuch-show-get-message-id))))
    (when query
      (process-lines "hamwise-notmuch" label query)
      (notmuch-refresh-this-buffer))))

(defun hamwise-spam () "Report as spam." (interactive) (hamwise-teach "spam"))
(defun hamwise-ham () "Report as not spam." (interactive) (hamwise-teach "ham"))

(dolist (map (list notmuch-search-mode-map notmuch-show-mode-map))
  (define-key map "S" #'hamwise-spam)
  (define-key map "H" #'hamwise-ham))
