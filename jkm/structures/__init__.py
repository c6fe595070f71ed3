"""Strings, trees and graphs, taken apart on the host into the pieces that their kernels count."""
