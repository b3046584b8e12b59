"""`gradfix server`."""

from gradfix._cli.status import Status


def server() -> Status:
    """Serve an editor: the Language Server Protocol, on standard input and output."""
    from gradfix._server.handlers import build_server

    build_server().start_io()
    return Status.CLEAN
