"""The only importer of `onmt`. Importing this package registers with it and installs the seams."""

# This comes first, so that the start-up hook finds this package already being imported.
import onmt  # noqa: F401

from onmt_modular.plugin.seams import install

install()
