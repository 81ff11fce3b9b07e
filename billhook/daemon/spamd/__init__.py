"""SpamAssassin's spamd protocol, for mail servers. docs/mail-server.md describes it."""
