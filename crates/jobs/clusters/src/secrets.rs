//! What a job's ports ask for. Tasks get these in their environment, which only their own user can read.

use stoker_host::random_token;
use stoker_local::tensorboard::SECRET_VARIABLE;
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::Variables;

use super::Job;

/// Holds the key by which a job's launchers know each other.
pub const KEY_VARIABLE: &str = "STOKER_LAUNCHER_KEY";
/// Holds a service's bearer token, for the model server or the launcher's proxy.
pub const TOKEN_VARIABLE: &str = "STOKER_REPLICA_TOKEN";
/// Stands for each secret in a dry run.
pub const NOT_SHOWN: &str = "(not shown)";

impl Job {
    /// Makes those that it lacks. They have to be stored before the job is sent.
    pub(super) fn make_secrets(&mut self) {
        if self.spec().tensorboard || (self.spec().serve.is_some() && self.context.serve_token().is_none()) {
            self.record.secret.get_or_insert_with(random_token);
        }
        if self.spec().tasks().len() > 1 {
            self.cluster_state().key.get_or_insert_with(random_token);
        }
    }

    /// Puts words in their place, for a dry run.
    pub(super) fn hide_secrets(&mut self) {
        self.record.secret = Some(NOT_SHOWN.into());
        self.cluster_state().key = (self.spec().tasks().len() > 1).then(|| NOT_SHOWN.into());
    }

    /// By their variables: those for a role's tasks, or else all.
    pub(super) fn secrets(&self, role: Option<&str>) -> Variables {
        let (spec, secret) = (self.spec(), self.record.secret.as_deref());
        let secrets = [
            (KEY_VARIABLE, self.record.cluster_state.as_ref().and_then(|cluster_state| cluster_state.key.as_deref())),
            (SECRET_VARIABLE, secret.filter(|_| spec.tensorboard && role.is_none_or(|role| role == TENSORBOARD))),
            (TOKEN_VARIABLE, secret.or(self.context.serve_token()).filter(|_| spec.serve.is_some())),
        ];
        secrets.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
    }

    /// The link to its TensorBoard, from the root of that server.
    pub(super) fn tensorboard_link(&self, root: &str) -> String {
        self.record.secret.as_ref().map_or(root.into(), |secret| format!("{root}{secret}/"))
    }
}
