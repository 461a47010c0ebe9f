"""Adds the `.pth` file that makes stock OpenNMT-py find the plugin. See pyproject.toml too."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder, only from the install folder.
        install_lib = self.get_finalized_command("install").install_lib
        folder = Path(install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        # `site` reads these files by name, so this one follows the editable install's own.
        (folder / "onmt_modular.pth").write_text("import onmt_modular_hook\n")


setup(cmdclass={"build_py": BuildWithHook})
