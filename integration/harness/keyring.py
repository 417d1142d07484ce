"""A directory of GPG keys, as gpg_keydir names one."""

import subprocess


class Keyring:
    def __init__(self, path):
        self.path = path
        path.mkdir(mode=0o700)
        self.add_key()

    def gpg(self, *args, stdin=""):
        command = ["gpg", "--homedir", self.path, "--batch", "--quiet", "--yes", *args]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, check=True
        ).stdout

    def add_key(self, owner="test@example.com"):
        self.gpg("--passphrase", "", "--quick-gen-key", owner, "future-default")

    def encrypt(self, text, owner="test@example.com"):
        return self.gpg("--encrypt", "--armor", "--recipient", owner, stdin=text)

    def close(self):
        subprocess.run(["gpgconf", "--homedir", self.path, "--kill", "all"], check=True)
