"""A file's tables, for tests that build or spoil one by hand."""

from glfuse.module.module import Module
from glfuse.module.reader import read_module
from glfuse.module.writer import write_module


def unpack(content):
    return read_module(content).root


def pack(root):
    return write_module(Module(root))
