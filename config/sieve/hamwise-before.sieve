# For Dovecot's sieve_before, with hamwise.sieve as sieve_after. It files nothing. The header tells
# the watcher that Sieve files spam here, so flagged mail in the inbox is there by a user's rule.
require "editheader";

if header :is "X-Spam-Flag" "YES" {
    addheader "X-Hamwise-Filing" "sieve";
}
