"""The only importer of `onmt`. Importing this package registers with it and installs the seams."""

# First and alone: if the hook fires now, it finds this package already on its way in.
import onmt  # noqa: F401

from onmt_modular.plugin.seams import install

install()
