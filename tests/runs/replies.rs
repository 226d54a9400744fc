//! What a stock gRPC client, a proxy and a browser get from a server.

use std::io::{Read, Write};
use std::net::TcpStream;

use futures::TryStreamExt;
use prost::Message;
use stackwire::proto::v1::runs_client::RunsClient;
use stackwire::proto::v1::*;
use tonic::{Code, Request};

use crate::common::*;
use crate::support::{Server, Stack};

fn with_token<T>(token: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

#[test]
async fn a_large_value_is_left_out_and_can_be_fetched() {
    let stack =
        Stack::new("#- main.tfcomponent.hcl\noutput \"large\" {\n  type = string\n  value = file(\"large.txt\")\n}\n");
    stack.write("large.txt", &"x".repeat(5_000_000));
    let server = stack.serve(&[]);
    server.run(&["apply", "--auto-approve"]).succeeds();
    let token = &server.operator_token;
    let mut stock = RunsClient::connect(server.url.clone()).await.unwrap();
    let run = runs(|args| server.run(args))[0]["id"].as_str().unwrap().to_owned();
    let batches = stock.watch_run(with_token(token, watching(&run, 1))).await.unwrap().into_inner();
    assert!(batches.try_collect::<Vec<_>>().await.unwrap().iter().any(|batch| batch.omitted().is_some()));

    let request = GetOutputsRequest { stack: "demo".to_owned(), ..Default::default() };
    let reply = stock.get_outputs(with_token(token, request.clone())).await.unwrap().into_inner();
    let Omitted { handle, fields, .. } = reply.omitted.unwrap();
    assert_eq!(fields, [omitted::Field { path: "outputs[0].value.json".to_owned(), bytes: 5_000_002 }]);
    let of_viewer =
        stock.read_omitted(with_token(&server.viewer_token, ReadOmittedRequest { handle: handle.clone() })).await;
    assert_eq!(of_viewer.unwrap_err().code(), Code::NotFound);
    let pieces = stock.read_omitted(with_token(token, ReadOmittedRequest { handle })).await.unwrap().into_inner();
    let whole = pieces.map_ok(|it| it.piece.to_vec()).try_concat().await.unwrap();
    assert_eq!(
        GetOutputsResponse::decode(&whole[..]).unwrap(),
        server.operator().await.get_outputs(request).await.unwrap()
    );

    server.run(&["state", "export", "-o", "state.json"]).succeeds();
    server
        .run(&["--stack", "copy", "state", "import", "state.json", "--allow-other-source", "--auto-approve"])
        .succeeds();
    assert_eq!(server.run(&["--stack", "copy", "output", "large", "--raw"]).succeeds().stdout.trim().len(), 5_000_000);
}

#[test]
async fn a_long_list_is_cut() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&[]);
    let name = "x".repeat(3000);
    let deployments = (0..2000).map(|number| format!("{name}{number}")).collect();
    let starting = StartRunsRequest { deployments, ..request(&server.operator().await, &stack).await };
    let mut stock = RunsClient::connect(server.url.clone()).await.unwrap();
    let reply = stock.start_runs(with_token(&server.operator_token, starting)).await.unwrap().into_inner();
    assert_eq!(reply.omitted.unwrap().fields[0].path, format!("diagnostics[{}:]", reply.diagnostics.len()));
}

#[test]
async fn an_idle_stream_sends_empty_messages() {
    let server = Stack::new(ONE_OBJECT).serve(&[]);
    let mut stock = RunsClient::connect(server.url.clone()).await.unwrap();
    let statuses = stock.watch_runs(with_token(&server.viewer_token, WatchRunsRequest::default())).await;
    let mut statuses = statuses.unwrap().into_inner();
    assert_ne!(statuses.message().await.unwrap().unwrap().resume_token, "");
    assert_eq!(statuses.message().await.unwrap(), Some(WatchRunsResponse::default()));
}

/// The answer to a request in HTTP/1.1.
fn http(server: &Server, line: &str, headers: &str, body: &[u8]) -> String {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    let head =
        format!("{line} HTTP/1.1\r\nhost: pod\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
async fn a_call_over_http_1_is_served_whole_or_does_nothing() {
    let stack = Stack::new(ONE_OBJECT);
    let server = stack.serve(&["--allow-origin", "HTTPS://Board.Example:443/"]);
    let client = server.operator().await;
    let run = start(&client, request(&client, &stack).await).await.id;
    due(&client, &run).await;
    let message = approving(&run, 1).encode_to_vec();
    let approve = |content_type: &str, origin: &str| {
        let token = &server.operator_token;
        let headers = format!("authorization: Bearer {token}\r\ncontent-type: {content_type}\r\norigin: {origin}\r\n");
        http(
            &server,
            "POST /stackwire.v1.Runs/ApproveRun",
            &headers,
            &[&[0, 0, 0, 0, message.len() as u8], &message[..]].concat(),
        )
    };
    assert!(approve("application/grpc-web+proto", "https://other.example").starts_with("HTTP/1.1 403"));
    assert!(approve("application/grpc-web+json", "https://board.example").starts_with("HTTP/1.1 415"));
    assert!(approve("application/grpc", "https://board.example").starts_with("HTTP/1.1 400"));
    assert!(client.get_run(GetRunRequest { run: run.clone() }).await.unwrap().needs_answer());
    let answer = approve("application/grpc-web+proto", "https://board.example");
    assert!(answer.contains("grpc-status:0") && answer.contains("allow-origin: https://board.example"), "{answer}");
    for probe in ["GET /healthz", "GET /readyz"] {
        assert!(http(&server, probe, "", &[]).starts_with("HTTP/1.1 200"));
    }
}
