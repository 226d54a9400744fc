//! Every call and every route of the page, with every role, inside and outside its grant.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor};
use stackwire_proto::DESCRIPTORS;
use stackwire_transport::RawCodec;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use self::Reach::{Deployment, Filtered, Server as WholeServer};
use crate::common::{deployed, deployment, reveals, runs, walk};
use crate::support::Server;

const ROLES: [&str; 5] = ["viewer", "planner", "approver", "operator", "admin"];
const ALL: &str = "viewer planner approver operator admin";
const PLANNERS: &str = "planner operator admin";
const APPROVERS: &str = "approver operator admin";
const OPERATORS: &str = "operator admin";
const ADMINS: &str = "admin";

/// What a grant has to cover.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// `demo/prod`.
    Deployment,
    /// Anything, but the answer says nothing of what it does not cover.
    Filtered,
    Server,
}

/// `@RUN` is an ended run of `demo/prod`, `@PLACE` names that deployment, and `@TARGET` is a dry run there.
#[rustfmt::skip]
const TABLE: &[(&str, &str, Reach, &str)] = &[
    ("GetServer", ALL, Filtered, ""),
    ("Validate", PLANNERS, Deployment, r#""stack": "demo""#),
    ("Evaluate", OPERATORS, Deployment, "@PLACE"),
    ("StartRuns", PLANNERS, Deployment, r#""stack": "demo", "deployments": ["prod"], "planOnly": true"#),
    ("StartRuns", PLANNERS, Deployment, r#""configurationOfRun": "@RUN", "planOnly": true"#),
    ("StartRuns", OPERATORS, Deployment, r#""stack": "demo", "deployments": ["prod"]"#),
    ("StartRuns", OPERATORS, Deployment, r#""savedPlans": ["@RUN"]"#),
    ("ApproveRun", APPROVERS, Deployment, r#""run": "@RUN""#),
    ("RejectRun", APPROVERS, Deployment, r#""run": "@RUN", "round": 1"#),
    ("CancelRun", APPROVERS, Deployment, r#""run": "@RUN""#),
    ("GetRun", ALL, Deployment, r#""run": "@RUN""#),
    ("WaitRun", ALL, Deployment, r#""run": "@RUN""#),
    ("GetPlan", ALL, Deployment, r#""run": "@RUN""#),
    ("GetPlan", OPERATORS, Deployment, r#""run": "@RUN", "showSensitive": true"#),
    ("WatchRun", ALL, Deployment, r#""run": "@RUN""#),
    ("WatchRun", OPERATORS, Deployment, r#""run": "@RUN", "showSensitive": true"#),
    ("ListRuns", ALL, Filtered, ""),
    ("WatchRuns", ALL, Filtered, ""),
    ("ReadOmitted", ALL, Filtered, ""),
    ("UpdateRetention", ADMINS, WholeServer, ""),
    ("ListStacks", ALL, Filtered, r#""withStatus": true"#),
    ("RebindStack", OPERATORS, Deployment, r#""stack": "demo""#),
    ("RenameDeployment", OPERATORS, Deployment, r#"@TARGET, "newName": "renamed""#),
    ("DeleteDeployment", OPERATORS, Deployment, "@TARGET"),
    ("GetOutputs", ALL, Deployment, "@PLACE"),
    ("GetOutputs", OPERATORS, Deployment, r#"@PLACE, "showSensitive": true"#),
    ("GetPublishedOutputs", ALL, Deployment, r#""stack": "demo""#),
    ("GetPublishedOutputs", OPERATORS, Deployment, r#""stack": "demo", "showSensitive": true"#),
    ("ReadState", ALL, Deployment, "@PLACE"),
    ("ReadState", OPERATORS, Deployment, r#"@PLACE, "showSensitive": true"#),
    ("ListStateVersions", ALL, Deployment, "@PLACE"),
    ("ExportState", OPERATORS, Deployment, "@PLACE"),
    ("ImportState", OPERATORS, Deployment, r#"@TARGET, "last": true"#),
    ("EditState", OPERATORS, Deployment, r#"@TARGET, "remove": {"addresses": ["component.main"]}"#),
    ("ListWorkers", ALL, WholeServer, ""),
    ("CreateWorkerToken", ADMINS, WholeServer, ""),
    ("RevokeWorkerTokens", ADMINS, WholeServer, ""),
    ("CreateToken", ADMINS, WholeServer, ""),
    ("ListTokens", ADMINS, WholeServer, ""),
    ("RevokeToken", ADMINS, WholeServer, r#""name": "nobody""#),
    ("GetSettings", ADMINS, WholeServer, ""),
    ("UpdateSettings", ADMINS, WholeServer, ""),
    ("RotateSigningKey", ADMINS, WholeServer, ""),
    ("ListAudit", ADMINS, Filtered, ""),
    ("/metrics", ALL, WholeServer, ""),
    ("/ui/api/session", ALL, Filtered, ""),
    ("/ui/api/sign-out", ALL, Filtered, ""),
    ("/ui/api/allowed", ALL, Filtered, "@PLACE"),
    ("/ui/api/runs", ALL, Filtered, r#""stack": "", "deployment": "", "page": """#),
    ("/ui/api/runs/{run}/view", ALL, Deployment, r#""panel": {"name": "overview"}"#),
    ("/ui/api/runs/{run}/changes", ALL, Deployment, ""),
    ("/ui/api/runs/{run}/approve", APPROVERS, Deployment, r#""round": 1"#),
    ("/ui/api/runs/{run}/reject", APPROVERS, Deployment, r#""round": 1"#),
    ("/ui/api/runs/{run}/cancel", APPROVERS, Deployment, ""),
    ("/ui/api/deployments", ALL, Filtered, ""),
    ("/ui/api/deployment", ALL, Filtered, "@PLACE"),
    ("/ui/api/deployment/start", PLANNERS, Deployment, r#"@PLACE, "kind": "plan", "from": "@RUN", "requestId": """#),
    ("/ui/api/deployment/start", OPERATORS, Deployment, r#"@PLACE, "kind": "apply", "from": "@RUN", "requestId": """#),
    ("/ui/api/deployment/links", ALL, Filtered, "@PLACE"),
    ("/ui/api/deployment/outputs", ALL, Deployment, "@PLACE"),
    ("/ui/api/deployment/objects", ALL, Deployment, r#"@PLACE, "version": 0, "search": "", @WINDOW"#),
    ("/ui/api/deployment/versions", ALL, Deployment, "@PLACE"),
    ("/ui/api/deployment/difference", ALL, Deployment, r#"@PLACE, "from": 1, "to": 1, @WINDOW"#),
    ("/ui/api/tokens", ADMINS, WholeServer, ""),
    ("/ui/api/tokens/create", ADMINS, WholeServer, r#""name": "", "grants": [], "days": 1"#),
    ("/ui/api/tokens/revoke", ADMINS, WholeServer, r#""name": "nobody""#),
    ("/ui/api/workers", ALL, WholeServer, ""),
    ("/ui/api/workers/create-token", ADMINS, WholeServer, r#""pool": """#),
    ("/ui/api/workers/revoke-tokens", ADMINS, WholeServer, r#""pool": """#),
    ("/ui/api/protection", ADMINS, WholeServer, ""),
    ("/ui/api/protection/update", ADMINS, WholeServer, r#""version": 99, "protections": []"#),
    ("/ui/api/audit", ADMINS, Filtered, ""),
];

fn methods() -> Vec<MethodDescriptor> {
    let pool = DescriptorPool::decode(DESCRIPTORS).unwrap();
    pool.services()
        .filter(|it| it.package_name() == "stackwire.v1")
        .flat_map(|it| Vec::from_iter(it.methods()))
        .collect()
}

fn page_routes() -> Vec<String> {
    let files = walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/web/src"));
    let source: String = files.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    source.split("\"/ui/api/").skip(1).map(|rest| format!("/ui/api/{}", rest.split('"').next().unwrap())).collect()
}

/// The first answer. On the wire, every kind of call can be a stream of answers to one message.
async fn call(channel: &Channel, path: &str, token: &str, message: Vec<u8>) -> Result<Bytes, Code> {
    let (mut grpc, mut request) = (Grpc::new(channel.clone()), Request::new(Bytes::from(message)));
    if !token.is_empty() {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    grpc.ready().await.unwrap();
    let answer: Result<_, Status> =
        async { grpc.server_streaming(request, path.parse().unwrap(), RawCodec).await?.into_inner().message().await }
            .await;
    answer.map(Option::unwrap_or_default).map_err(|status| status.code())
}

struct Rig {
    server: Server,
    channel: Channel,
    methods: Vec<MethodDescriptor>,
    run: String,
}

impl Rig {
    async fn new() -> Self {
        let published = "publish_output \"id\" { value = deployment.prod.id }";
        let stack = deployed(&[&deployment("dev", ""), &deployment("prod", ""), published].concat());
        let mut first = stack.serve(&[]);
        first.run(&["apply", "--auto-approve", "prod"]).succeeds();
        let run = runs(|args| first.run(args))[0]["id"].as_str().unwrap().to_owned();
        first.stop().succeeds();
        // The runs that the table starts wait for ever, and change nothing.
        let server = stack.serve(&["--route", "*=nowhere"]);
        let channel = Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
        Self { server, channel, methods: methods(), run }
    }

    async fn ask(&self, name: &str, fields: &str, token: &str) -> Result<Bytes, Code> {
        let body = format!("{{{fields}}}")
            .replace("@TARGET", r#""target": {@PLACE, "dryRun": true}"#)
            .replace("@PLACE", r#""stack": "demo", "deployment": "prod""#)
            .replace("@WINDOW", r#""window": {"first": 0, "count": 10}"#)
            .replace("@RUN", &self.run);
        if let Some(method) = self.methods.iter().find(|method| method.name() == name) {
            let message = DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_str(&body));
            let path = format!("/{}/{name}", method.parent_service().full_name());
            return call(&self.channel, &path, token, message.unwrap().encode_to_vec()).await;
        }
        let verb = if name == "/metrics" || name.ends_with("/changes") { "GET" } else { "POST" };
        let response = self.server.http(verb, &name.replace("{run}", &self.run), token, &body);
        match response.split(' ').nth(1).unwrap() {
            "200" => Ok(response.into()),
            "401" => Err(Code::Unauthenticated),
            "403" => Err(Code::PermissionDenied),
            "400" | "404" | "409" => Err(Code::InvalidArgument),
            _ => panic!("{name}: {response}"),
        }
    }
}

#[test]
async fn each_role_can_make_its_calls_and_no_others() {
    let calls = methods().into_iter().map(|method| method.name().to_owned());
    let served: BTreeSet<_> = calls.chain(page_routes()).chain(["/metrics".to_owned()]).collect();
    assert_eq!(served, TABLE.iter().map(|row| row.0.to_owned()).collect(), "each call needs a row");
    for method in methods().iter().filter(|it| it.input().get_field_by_name("show_sensitive").is_some()) {
        assert!(TABLE.iter().any(|row| row.0 == method.name() && row.3.contains("showSensitive")), "{}", method.name());
    }

    let rig = Rig::new().await;
    for (role, (number, scope)) in
        ROLES.iter().flat_map(|role| (0..).zip(["*/*", "demo/*", "other/*", "demo/dev"]).map(move |it| (role, it)))
    {
        let token = rig.server.token(&format!("{role}-{number}"), &[&format!("{role}:{scope}")]);
        for &(name, roles, reach, fields) in TABLE {
            // These are about a stack, and say nothing of a deployment that the grant leaves out.
            let is_of_stack = scope == "demo/dev" && ["Validate", "GetPublishedOutputs"].contains(&name);
            let is_inside = number == 0 || (number == 1 && reach != WholeServer);
            let is_allowed = roles.contains(role) && (is_inside || is_of_stack || reach == Filtered);
            let (answer, case) =
                (rig.ask(name, fields, &token).await, format!("{name} {{{fields}}} as {role}:{scope}"));
            match answer {
                Ok(answer) => {
                    assert!(is_allowed, "{case}");
                    assert!(
                        is_inside || !["prod-1", &rig.run].iter().any(|it| reveals(&answer, it)),
                        "{case} shows too much"
                    );
                }
                Err(Code::PermissionDenied) => assert!(!is_allowed, "{case}"),
                Err(Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition | Code::Aborted) => {
                    assert!(is_allowed, "{case}")
                }
                Err(code) => panic!("{case}: {code:?}"),
            }
        }
    }
}

#[test]
async fn nothing_answers_without_a_token_that_holds() {
    let rig = Rig::new().await;
    let (server, operator) = (&rig.server, &rig.server.operator_token);
    let (longer, of_pool, revoked) =
        (format!("{operator}0"), server.worker_token("default"), server.token("gone", &["admin:*"]));
    server.run(&["tokens", "revoke", "gone"]).succeeds();
    for token in ["", &of_pool, &revoked, &longer, &operator[..operator.len() - 1], "a.b.c"] {
        for &(name, _, _, fields) in TABLE {
            assert_eq!(rig.ask(name, fields, token).await, Err(Code::Unauthenticated), "{name} with {token:?}");
        }
    }
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        assert_eq!(call(&rig.channel, &path, "", Vec::new()).await, Err(Code::Unauthenticated));
        assert_eq!(call(&rig.channel, &path, &server.viewer_token, Vec::new()).await, Err(Code::InvalidArgument));
    }
    assert!(call(&rig.channel, "/grpc.health.v1.Health/Check", "", Vec::new()).await.is_ok());
}
