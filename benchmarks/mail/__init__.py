"""The spam filter under real users' labels, beside bogofilter and rspamd."""
