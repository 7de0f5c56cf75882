"""The exceptions that the command line prints as one message, without a traceback."""


class AmdrError(Exception):
    """A run cannot continue. The message states the cause and how to resolve it."""

    exit_status = 1


class InputError(AmdrError, ValueError):
    """An input file or an option is invalid. The message states the location and the value."""

    exit_status = 2


class CorruptStoreError(InputError):
    """A file of a Zarr store is missing or truncated. Constructed as `(message, store_url)`."""

    @property
    def store_url(self) -> str:
        return self.args[1]

    def __str__(self) -> str:
        return self.args[0]
