"""The kernels that `motte prepare microvm` takes: from packages, from folders, and from apt."""
import gzip
import json
import platform
import subprocess

import pytest

from conftest import MOTTE, need
from images import zstd
from microvm import PREPARED

PREPARE = ["prepare", "microvm", "--emulate"]
ELF, PVH, NINE_P = b"\x7fELF and no more ", b"\x12\0\0\0Xen\0", b"9pnet_virtio"
NO_BOOT = "ended before its guest was ready"


def bz_image(payload, release="1"):
    """Enough of one to find the payload and the release in. It has no code."""
    header = (bytes(0x1f1) + b"\1").ljust(0x202, b"\0") + b"HdrS"
    header = header.ljust(0x20e, b"\0") + (0x100).to_bytes(2, "little")
    header = header.ljust(0x24c, b"\0") + len(payload).to_bytes(4, "little")
    header = header.ljust(0x300, b"\0") + f"{release} (made up)".encode()
    return header.ljust(1024, b"\0") + payload


def package(user, name, files, depends="", compression="gzip"):
    user.write(f"{name}/DEBIAN/control", f"Package: {name}\nVersion: 1\nArchitecture: all\n"
               + f"Depends: {depends}\n" * bool(depends))
    for path, content in files.items():
        user.write(f"{name}/{path}", content)
    user.host("chmod", "-R", "u=rwX,go=rX", name)
    user.host(need("dpkg-deb"), f"-Z{compression}", "-z1", "-b", name, f"{name}.deb")
    return f"{name}.deb"


def refusal(user, *flags, **options):
    need("qemu-system-x86_64")
    return user.motte(*PREPARE, *flags, status=125, **options).stderr


def stored(user, name):
    return (user.state / "microvm" / name).read_bytes()


def modules_in(archive):
    """The files of a cpio archive, by name."""
    files, at = {}, 0
    while at < len(archive):
        size, name_size = int(archive[at + 54:at + 62], 16), int(archive[at + 94:at + 102], 16)
        start = (at + 110 + name_size + 3) & ~3
        files[archive[at + 110:at + 109 + name_size].decode()] = archive[start:start + size]
        at = (start + size + 3) & ~3
    return files


def as_ubuntu(user, kernel, modules, release):
    """Packages laid out as Ubuntu's, in a repository. Returns the variable that tells apt of it."""
    folder = f"lib/modules/{release}/kernel"
    packed = subprocess.check_output([need("zstd"), "-1"], input=kernel)
    for name, depends, files in [
            ("generic", "linux-image-7-generic, linux-modules-extra-7-generic, linux-firmware", {}),
            ("7-generic", "kmod, linux-modules-7-generic | linux-modules-7-other",
             {f"boot/vmlinuz-{release}": bz_image(packed + b"size", release)})]:
        package(user, f"linux-image-{name}", files, depends, "zstd")
    files = {f"{folder}/{name}.ko.zst": zstd(module) for name, module in modules.items()}
    package(user, "linux-modules-7-generic", files, "", "zstd")
    user.write("Packages", user.host(need("dpkg-scanpackages"), ".").stdout)
    (user.work / "lists/partial").mkdir(parents=True)
    sources = user.write("sources.list", f"deb [trusted=yes] file:{user.work} ./\n")
    env = {"LANGUAGE": "de", "APT_CONFIG": str(user.write("apt.conf", f"""
        Dir::Etc {{ SourceList "{sources}"; SourceParts "/dev/null"; Parts "/dev/null"; }};
        Dir::State {{ Lists "{user.work}/lists"; status "/dev/null"; }};
        Dir::Cache "{user.work}"; APT::Sandbox::User "root";"""))}
    user.host(need("apt-get"), "update", env=env)
    return env


def test_a_package_is_unpacked_or_refused(user):
    def tried(**files):
        return refusal(user, "--kernel", package(user, "kernel", files))

    image = bz_image(gzip.compress(ELF + PVH))
    assert "takes a number" in refusal(user, "--memory", "1")
    assert "contains no kernel" in tried()
    assert "not a Debian package" in refusal(user, "--kernel", "kernel/DEBIAN/control")
    assert "is truncated" in tried(**{"vmlinuz-1": image[:-1]})
    assert "no 9p support; name its modules with --modules" in tried(**{"vmlinuz-1": image})
    assert "is not compressed with" in tried(**{"9p.ko": b"other"})
    assert "the kernel is 1, but the module 9p is for 2" in tried(**{"9p.ko": ELF + b"vermagic=2 "})
    assert NO_BOOT in tried(**{"9p.ko": ELF + b"vermagic=1 "})
    assert stored(user, "vmlinux") == ELF + PVH and not (user.state / "microvm/emulated").exists()


def test_a_plain_kernel_has_its_drivers_in_a_folder_or_built_in(user):
    def tried(kernel, *flags):
        return refusal(user, "--kernel", user.write("kernel", kernel), *flags)

    user.write("modules/kernel/fs/9p/9p.ko.gz", gzip.compress(ELF))
    user.write("modules/kernel/fs/other.ko", ELF)
    assert "needs --kernel" in refusal(user, "--modules", "modules")
    assert "cannot open absent" in tried(ELF, "--modules", "absent")
    assert "no PVH entry point" in tried(ELF + NINE_P)
    assert "not in a folder" in tried(ELF + PVH, "--modules", "kernel")

    image = bz_image(zstd(ELF) + b"size")  # which boots only through its own code
    assert "no 9p" in tried(image)
    assert "booting" in tried(ELF + PVH, "--modules", "modules")
    assert modules_in(stored(user, "modules.cpio")) == {"9p": ELF}

    built_in = ELF + PVH + NINE_P + b"Linux version 6.7.8-own (made up)"
    assert NO_BOOT in tried(built_in) and stored(user, "vmlinux") == built_in
    assert json.loads(stored(user, "kernel.json"))["release"] == "6.7.8-own"
    assert not stored(user, "modules.cpio")


def test_apt_is_asked_for_ubuntus_kernel_and_its_modules(user):
    said = refusal(user, env=as_ubuntu(user, ELF + PVH, {"9p": ELF}, "7-generic"))
    assert "downloading linux-image-7-generic, linux-modules-7-generic\n" in said
    assert stored(user, "vmlinux") == ELF + PVH
    assert modules_in(stored(user, "modules.cpio")) == {"9p": ELF}
    assert not (user.state / "microvm/download").exists()


@pytest.fixture
def real():
    """The kernel of the prepared microvm, its modules and its release."""
    if not (PREPARED / "kernel.json").exists():
        pytest.skip("there is no kernel of a microvm; `make e2e` fetches one")
    return ((PREPARED / "vmlinux").read_bytes(),
            modules_in((PREPARED / "modules.cpio").read_bytes()),
            json.loads((PREPARED / "kernel.json").read_text())["release"])


def guest_release(user):
    return user.sh("uname -r", "--boundary", "microvm", "--emulate").stdout.strip()


@pytest.mark.soak
def test_a_real_kernel_boots_from_ubuntus_layout(user, real):
    user.motte(*PREPARE, "--memory", "256", env=as_ubuntu(user, *real))
    assert guest_release(user) == real[2]


@pytest.mark.soak
@pytest.mark.parametrize("place", ["/lib/modules/{}/vmlinuz", "/boot/vmlinuz-{}"])
def test_with_no_apt_the_systems_own_kernel_boots(user, real, place):
    kernel, modules, release = real
    user.write("top" + place.format(platform.release()), kernel)
    for name, module in modules.items():
        user.write(f"top/lib/modules/{platform.release()}/kernel/{name}.ko.xz",
                   subprocess.check_output(["xz", "-0"], input=module))
    lay_out = """set -e; mkdir -p top/boot; mount -B top/boot /boot
        mount -B /dev/null /usr/bin/apt-cache
        mkdir rest; mount --rbind /usr/lib rest; cd top/lib
        for one in ../../rest/*; do [ -e "${one##*/}" ] || ln -s "$(realpath -s "$one")" .; done
        mount -B . /usr/lib; exec "$@" """
    user.host("unshare", "--map-root-user", "--mount", "sh", "-c", lay_out, "sh", MOTTE, *PREPARE,
              "--memory", "256")
    assert guest_release(user) == release
