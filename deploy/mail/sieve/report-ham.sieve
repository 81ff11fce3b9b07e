require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

# Deleting junk, or moving it to another folder of junk, does not say that it is good.
if environment :matches "imap.mailbox" ["*Trash*", "*Deleted*", "*Junk*", "*Spam*"] {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "report" ["ham", "${1}"];
}
