"""A certificate for a test server on loopback, with the CA that has signed it."""

from dataclasses import dataclass
from pathlib import Path

from engine import call


@dataclass(frozen=True)
class Certificate:
    ca: Path
    chain: Path
    key: Path


def certificate(folder: Path, address: str) -> Certificate:
    """Makes one for an IP address, unless the folder has it."""
    made = Certificate(folder / "ca.pem", folder / "server.pem", folder / "server.key")
    if not made.chain.exists():
        ca_key = folder / "ca.key"
        new = ["openssl", "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "group:P-256"]
        call(*new, "-subj", "/CN=Test CA", "-keyout", ca_key, "-out", made.ca)
        new += ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        new += ["-subj", "/CN=Test server"]
        call(*new, "-CA", made.ca, "-CAkey", ca_key, "-keyout", made.key, "-out", made.chain)
    return made
