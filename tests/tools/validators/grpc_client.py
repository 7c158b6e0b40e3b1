"""Reports a profile with the token `w`, and reads it with `w` and with `r`. Trusts `ca.pem`."""

import sys
from pathlib import Path

import grpc
from snugfit.v1 import collector_pb2, collector_pb2_grpc, profile_pb2


def main(address: str) -> None:
    credentials = grpc.ssl_channel_credentials(Path("ca.pem").read_bytes())
    channel = grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)])
    collector = collector_pb2_grpc.CollectorStub(channel)
    profile = profile_pb2.Profile(
        id="from-python",
        workload="etl",
        source=profile_pb2.SOURCE_RUN,
        memory=profile_pb2.MemoryUse(peak_memory_bytes=2**30),
    )
    report = collector_pb2.ReportRequest(profiles=[profile])
    answer = collector.Report(report, metadata=[("authorization", "Bearer w")])
    print(collector_pb2.Verdict.Name(answer.receipts[0].verdict))

    query = collector_pb2.ListProfilesRequest(workload=collector_pb2.Workload(name="etl"))
    for token in "wr":
        try:
            page = collector.ListProfiles(query, metadata=[("authorization", f"Bearer {token}")])
            print(page.profiles[0].id, page.profiles[0].memory.peak_memory_bytes)
        except grpc.RpcError as error:
            print(error.code().name)


if __name__ == "__main__":
    main(sys.argv[1])
