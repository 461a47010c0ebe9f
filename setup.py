"""The two build steps that pyproject.toml cannot express: the import hook and the built-in zoo."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHookAndZoo(build_py):
    def run(self) -> None:
        super().run()
        self._write_import_hook()
        if not self.editable_mode:  # an editable install reads the zoo where it lies
            self._copy_zoo()

    def _write_import_hook(self) -> None:
        """Write the `.pth` file that makes stock OpenNMT-py find the plugin."""
        # An editable wheel takes nothing from the build folder, only from the install folder.
        install_lib = self.get_finalized_command("install").install_lib
        folder = Path(install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        # `site` reads these files in order of name, so this one follows the editable install's own.
        (folder / "onmt_modular.pth").write_text("import onmt_modular_hook\n")

    def _copy_zoo(self) -> None:
        """Copy the repository's zoo/ into the package, where zoo/locations.py looks first."""
        copy = Path(self.build_lib, "onmt_modular", "zoo", "builtin")
        shutil.rmtree(copy, ignore_errors=True)  # an earlier build may have left other entries
        shutil.copytree("zoo", copy, ignore=shutil.ignore_patterns(".*"))


setup(cmdclass={"build_py": BuildWithHookAndZoo})
