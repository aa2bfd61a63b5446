"""A WSGI application that works for the seconds in the query string, and answers with its pid."""

import os

import spin


def application(environ, start_response):
    spin.outer(float(environ["QUERY_STRING"]))
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]


os.write(1, b"ready\n")
