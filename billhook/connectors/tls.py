"""Checks certificates alike on every version of Python."""

import ssl


def for_private_authorities(context: ssl.SSLContext) -> ssl.SSLContext:
    """Accept an authority that lacks an extension such as keyUsage, as Kafka's own clients do.

    Python 3.13 began to refuse those, and `openssl req -x509` makes them. Signatures, dates and
    host names are still checked.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
