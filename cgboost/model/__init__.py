"""The fitted model: its trees and what can be done with them."""
