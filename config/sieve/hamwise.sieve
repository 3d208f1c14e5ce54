# Files what hamwise has flagged. Put it at the end of your own script, or name it in Dovecot's
# sieve_after to serve every user (config/dovecot/99-hamwise.conf).
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}
