"""Sends an empty request to every call that the reference has."""

import unittest

import grpc
from harness import STACKWIRE
from kit import wire
from kit.client import Client


class Calls(unittest.TestCase):
    def test_none_is_unimplemented_or_ends_the_server(self):
        methods = [method for name in wire.SYMBOLS[:4] for method in wire.pool().FindServiceByName(name).methods]
        self.assertGreater(len(methods), 30)
        with Client([str(STACKWIRE), "rpcapi"]) as client:
            for method in methods:
                try:
                    reply = wire.call(client.server.channel, method.full_name, [] if method.client_streaming else {})
                    list(reply if method.server_streaming else [])
                except grpc.RpcError as status:
                    self.assertNotIn(status.code().name, ["UNIMPLEMENTED", "UNAVAILABLE"], method.full_name)
