"""Gateway passwords, kept only as hashes in the form that Mosquitto also reads."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode

# Mosquitto's own default. A generated password has 160 random bits, so a slower hash would
# protect nothing, and would hold up a fleet that logs in all at once.
_ROUNDS = 101
_SALT_BYTES = 12


def new_password() -> str:
    """Return a random password that needs no quoting in a shell, a URL or a spreadsheet."""
    return "gw" + secrets.token_hex(20)


def hash_password(password: str) -> str:
    """Return a salted PBKDF2-SHA512 hash, as one field of a Mosquitto password file."""
    return _hash(password, secrets.token_bytes(_SALT_BYTES))


def password_matches(password: str, stored: str) -> bool:
    """Say whether this password is the one behind a stored hash."""
    salt = b64decode(stored.split("$")[3])
    return hmac.compare_digest(_hash(password, salt), stored)


def _hash(password: str, salt: bytes) -> str:
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}"
