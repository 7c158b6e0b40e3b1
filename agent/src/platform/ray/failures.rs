//! Asks the head's Global Control Service (GCS) which tasks have failed.
//!
//! The messages below hold only those fields of Ray's `GetTaskEvents` call that the agent needs.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use snugfit_proto::Outcome;
use tonic::{Request, client::Grpc, codegen::http::uri::PathAndQuery, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::processes::is_service_actor;

const METHOD: &str = "/ray.rpc.TaskInfoGcsService/GetTaskEvents";
const TIMEOUT: Duration = Duration::from_secs(2);
/// The service is asked for this many of the newest failures.
const MAX_FAILURES: i64 = 200;

// These are values of Ray's enums `TaskStatus`, `TaskType` and `ErrorType`.
const STATE_FAILED: i32 = 12;
const TYPE_DRIVER: i32 = 3;
const ERROR_EXCEPTION: i32 = 3;
const ERROR_CANCELLED: i32 = 5;
const ERROR_OUT_OF_MEMORY: i32 = 22;

/// A question about one node's work.
pub(super) struct Question {
    /// The service's address, as `HOST:PORT`.
    pub(super) address: String,
    pub(super) token: Option<String>,
    /// The node's id in hexadecimal digits.
    pub(super) node: String,
    pub(super) since: Timestamp,
}

impl Question {
    /// Returns how the node's work has gone, or `None` if the service does not answer.
    pub(super) fn ask(&self) -> Option<Outcome> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .ok()?;
        let reply = runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.call()).await });
        self.judge(&reply.ok()??)
    }

    async fn call(&self) -> Option<Reply> {
        let mut request = Request::new(Query {
            limit: MAX_FAILURES,
            filters: Some(Filters {
                states: vec![StateFilter {
                    state: "FAILED".into(),
                }],
            }),
        });
        if let Some(token) = &self.token {
            let header = format!("Bearer {}", token.trim()).parse().ok()?;
            request.metadata_mut().insert("authorization", header);
        }
        let endpoint = Endpoint::from_shared(format!("http://{}", self.address)).ok()?;
        let mut client = Grpc::new(endpoint.connect().await.ok()?);
        client.ready().await.ok()?;
        let method = PathAndQuery::from_static(METHOD);
        let response = client
            .unary(request, method, ProstCodec::default())
            .await
            .ok()?;
        Some(response.into_inner())
    }

    fn judge(&self, reply: &Reply) -> Option<Outcome> {
        if reply.status.as_ref().is_some_and(|status| status.code != 0) {
            return None;
        }
        let recent: Vec<&Task> = reply
            .tasks
            .iter()
            .filter(|task| self.is_recent(task))
            .collect();
        let signs: Vec<Outcome> = recent
            .iter()
            .filter_map(|task| self.sign_of(task))
            .collect();
        for outcome in [Outcome::OutOfMemory, Outcome::Failed, Outcome::Unknown] {
            if signs.contains(&outcome) {
                return Some(outcome);
            }
        }
        let may_be_incomplete = reply.truncated > 0 && recent.len() == reply.tasks.len();
        Some(if may_be_incomplete {
            Outcome::Unknown
        } else {
            Outcome::Succeeded
        })
    }

    fn is_recent(&self, task: &Task) -> bool {
        let failed_at = task
            .state
            .as_ref()
            .and_then(|state| state.times_ns.get(&STATE_FAILED));
        failed_at.is_none_or(|&time| i128::from(time) >= self.since.as_nanosecond())
    }

    /// Returns what one failed task says about this node. A failure elsewhere is not charged to it,
    /// but may have ended the job before the node had shown all that it needs.
    fn sign_of(&self, task: &Task) -> Option<Outcome> {
        let (info, state) = (task.info.as_ref()?, task.state.as_ref()?);
        if is_service_actor(&info.name) {
            return None;
        }
        let node: String = state
            .node
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let is_here = node == self.node;
        match state.error.as_ref().map(|error| error.kind) {
            Some(ERROR_OUT_OF_MEMORY) if is_here => Some(Outcome::OutOfMemory),
            Some(ERROR_EXCEPTION) if is_here => Some(Outcome::Failed),
            Some(ERROR_CANCELLED) => None,
            // When any job ends, Ray marks the calls that are still queued as failed.
            _ if node.is_empty() && info.kind != TYPE_DRIVER => None,
            _ => Some(Outcome::Unknown),
        }
    }
}

#[derive(prost::Message)]
struct Query {
    #[prost(int64, tag = "3")]
    limit: i64,
    #[prost(message, optional, tag = "4")]
    filters: Option<Filters>,
}

#[derive(prost::Message)]
struct Filters {
    #[prost(message, repeated, tag = "6")]
    states: Vec<StateFilter>,
}

#[derive(prost::Message)]
struct StateFilter {
    #[prost(string, tag = "2")]
    state: String,
}

#[derive(prost::Message)]
struct Reply {
    #[prost(message, optional, tag = "1")]
    status: Option<Status>,
    #[prost(message, repeated, tag = "2")]
    tasks: Vec<Task>,
    #[prost(int64, tag = "7")]
    truncated: i64,
}

#[derive(prost::Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
}

#[derive(prost::Message)]
struct Task {
    #[prost(message, optional, tag = "3")]
    info: Option<TaskInfo>,
    #[prost(message, optional, tag = "4")]
    state: Option<TaskState>,
}

#[derive(prost::Message)]
struct TaskInfo {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(prost::Message)]
struct TaskState {
    #[prost(bytes = "vec", tag = "1")]
    node: Vec<u8>,
    #[prost(message, optional, tag = "9")]
    error: Option<TaskError>,
    #[prost(map = "int32, int64", tag = "14")]
    times_ns: HashMap<i32, i64>,
}

#[derive(prost::Message)]
struct TaskError {
    #[prost(int32, tag = "11")]
    kind: i32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_failure_on_this_node_is_charged_to_it() {
        use Outcome::{Failed, OutOfMemory, Succeeded, Unknown};
        const DIED: i32 = 0;
        let question = Question {
            address: String::new(),
            token: None,
            node: "0a".into(),
            since: Timestamp::from_nanosecond(100).unwrap(),
        };
        let (here, elsewhere, queued): (&[u8], &[u8], &[u8]) = (&[10], &[11], &[]);
        for (name, kind, node, error, time, expected) in [
            ("f", 0, here, ERROR_EXCEPTION, 100, Failed),
            ("f", 0, here, ERROR_EXCEPTION, 99, Succeeded),
            ("f", 0, here, ERROR_OUT_OF_MEMORY, 100, OutOfMemory),
            ("f", 0, elsewhere, ERROR_OUT_OF_MEMORY, 100, Unknown),
            ("f", 0, here, ERROR_CANCELLED, 100, Succeeded),
            ("f", 0, here, DIED, 100, Unknown),
            ("f", 0, queued, DIED, 100, Succeeded),
            ("", TYPE_DRIVER, queued, DIED, 100, Unknown),
            ("_StatsActor.update", 2, here, DIED, 100, Succeeded),
        ] {
            let task = Task {
                info: Some(TaskInfo {
                    kind,
                    name: name.into(),
                }),
                state: Some(TaskState {
                    node: node.into(),
                    error: Some(TaskError { kind: error }),
                    times_ns: [(STATE_FAILED, time)].into(),
                }),
            };
            let reply = Reply {
                tasks: vec![task],
                ..Reply::default()
            };
            assert_eq!(question.judge(&reply), Some(expected), "{reply:?}");
        }
    }
}
