"""Certificates for servers that tests start."""

import subprocess

from tests.support import needs


def self_signed(path, name="127.0.0.1", alternatives="IP:127.0.0.1", issuer=None):
    command = [needs.program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", *(["-addext", f"subjectAltName={alternatives}"] * bool(alternatives))]
    command += ["-CA", issuer, "-CAkey", issuer.with_suffix(".key")] if issuer else []
    subprocess.run([*command, "-out", path, "-keyout", path.with_suffix(".key")], check=True, capture_output=True)
    return path
