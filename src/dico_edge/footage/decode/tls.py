"""Verifying cameras' TLS certificates.

FFmpeg verifies them by default only in PyAV 19's wheels, and reports a bad one as "Input/output error". So its options
are always set explicitly, and Python checks the certificate first, in order to name the cause.
"""

import re
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from socket import create_connection, socket
from typing import Any
from urllib.parse import urlsplit

from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.footage.decode.camera_faults import CameraFault

TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_WRONG_NAME_CODES = (62, 64)  # OpenSSL's, for a certificate of another host name or of another IP address.
_PEM_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_WAIVE = "or waive the check with --tls-no-verify."


class Untrusted(CameraFault):
    """A camera's certificate failed its check. The text holds no address."""


@dataclass(frozen=True)
class TlsTrust:
    """Whose certificates are accepted.

    Args:
        ca_file: A PEM file of authorities, or of cameras' own certificates, in place of the system's authorities.
            A camera that shows one of those very certificates is trusted at any address, whatever name it holds.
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
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A camera's own certificate needs no issuer.
        return context

    def ffmpeg_options(self, name: str | None = None) -> dict[str, str]:
        """`name` is the one that the certificate must hold, if that is not the address's."""
        options = {"tls_verify": str(int(self.verify))}
        # The wheels' FFmpeg looks for the system's authorities where its build machine kept them.
        if self.verify and (authorities := self.ca_file or ssl.get_default_verify_paths().cafile):
            options["ca_file"] = str(authorities)
        return options | ({"verifyhost": name} if name else {})

    def wrap(self, tcp: socket, host: str | None, *, check_name: bool = False) -> ssl.SSLSocket:
        """Begin TLS on a socket. Send no secret over it unless the name is checked."""
        context = self._context()
        context.check_hostname = self.verify and check_name
        context.verify_mode = ssl.CERT_REQUIRED if self.verify else ssl.CERT_NONE
        return context.wrap_socket(tcp, server_hostname=host)

    def check(self, address: str, timeout: float) -> str | None:
        """Raise `Untrusted` if the camera shows a certificate that is not accepted.

        Returns the name in the certificate, if that is trusted although the name is not the address's.
        """
        parts = urlsplit(address)
        if not (self.verify and parts.scheme in TLS_PORTS):
            return None
        place = (parts.hostname, parts.port or TLS_PORTS[parts.scheme])
        with suppress(OSError):  # Any other failure is FFmpeg's to meet and to report.
            try:
                with create_connection(place, timeout) as tcp, self.wrap(tcp, parts.hostname, check_name=True):
                    return None
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _WRONG_NAME_CODES:
                    raise self._untrusted(error.verify_message) from None
            with create_connection(place, timeout) as tcp, self.wrap(tcp, parts.hostname) as camera:
                return self._name_if_given(camera)
        return None

    def _untrusted(self, reason: str) -> Untrusted:
        remedy = f"Give its certificate or authority with --tls-ca, {_WAIVE}"
        if "expired" in reason or "not yet valid" in reason:
            remedy = f"Check this machine's date, renew the certificate, {_WAIVE}"
        elif self.ca_file:
            remedy = f"Add its certificate or authority to the file that --tls-ca names, {_WAIVE}"
        return Untrusted(f"its TLS certificate is not trusted: {reason}", remedy)

    def _name_if_given(self, camera: ssl.SSLSocket) -> str:
        """The name in the camera's certificate, provided that the user gave that very certificate."""
        facts: Any = camera.getpeercert()
        names = [name for kind, name in facts.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
        names += [name for part in facts["subject"] for kind, name in part if kind == "commonName"]
        if not names:
            raise Untrusted("its TLS certificate names no host, which FFmpeg refuses", f"Make it a new one, {_WAIVE}")
        given = _PEM_CERTIFICATE.findall(self.ca_file.read_text("latin-1")) if self.ca_file else []
        if camera.getpeercert(binary_form=True) in [ssl.PEM_cert_to_DER_cert(each) for each in given]:
            return str(names[0])
        remedy = f"Use that name in the address, give the camera's own certificate with --tls-ca, {_WAIVE}"
        raise Untrusted(f"its TLS certificate is for {names[0]!r}, and not for this address", remedy)
