"""Verifying cameras' TLS certificates.

FFmpeg verifies them by default only in PyAV 19's wheels, and reports a bad one as "Input/output error". So its options
are always set explicitly, and Python checks the certificate first, in order to name the cause.
"""

import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from socket import create_connection
from urllib.parse import urlsplit

from dico_edge.base.errors import DicoError, UsageError
from dico_edge.base.files import PathLike

TLS_PORTS = {"https": 443, "rtsps": 322}


class Untrusted(DicoError):
    """A camera's certificate failed its check. The text holds no address."""


@dataclass(frozen=True)
class TlsTrust:
    """Whose certificates are accepted.

    Args:
        ca_file: A PEM file of authorities, or of cameras' own certificates, in place of the system's authorities.
        verify: False accepts any certificate. The stream is still encrypted, but could come from anyone.
    """

    ca_file: Path | None = None
    verify: bool = True

    def __post_init__(self) -> None:
        if self.ca_file is None:
            return
        if not self.verify:
            raise UsageError("Give --tls-ca or --tls-no-verify, not both.")
        try:
            self._context()
        except OSError as error:
            raise UsageError(f"{self.ca_file} is not a PEM file of certificates: {error.strerror}.") from error

    @staticmethod
    def of(ca_file: PathLike | None, verify: bool) -> "TlsTrust":
        return TlsTrust(Path(ca_file) if ca_file else None, verify)

    def _context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # On from Python 3.13, and more than FFmpeg asks.
        return context

    def ffmpeg_options(self) -> dict[str, str]:
        options = {"tls_verify": str(int(self.verify))}
        # The wheels' FFmpeg looks for the system's authorities where its build machine kept them.
        if self.verify and (authorities := self.ca_file or ssl.get_default_verify_paths().cafile):
            options["ca_file"] = str(authorities)
        return options

    def check(self, address: str, timeout: float) -> None:
        """Raise `Untrusted` if the camera shows a certificate that is not accepted."""
        parts = urlsplit(address)
        if not (self.verify and parts.scheme in TLS_PORTS):
            return
        with (
            suppress(OSError),
            create_connection((parts.hostname, parts.port or TLS_PORTS[parts.scheme]), timeout) as tcp,
        ):
            try:  # Any other failure is FFmpeg's to meet and to report.
                self._context().wrap_socket(tcp, server_hostname=parts.hostname).close()
            except ssl.SSLCertVerificationError as error:
                remedy = "Give its certificate or authority with --tls-ca, or waive the check with --tls-no-verify."
                raise Untrusted(f"its TLS certificate is not trusted: {error.verify_message}", remedy) from None
