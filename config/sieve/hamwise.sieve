# Files what hamwise has flagged. Put it in your own script, or name it in Dovecot's
# sieve_before to serve every user (config/dovecot/99-hamwise.conf).
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}
