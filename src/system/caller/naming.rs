//! The session of a harness as a whole, and of each conversation that starts in it.

use super::conversations::{Conversation, Phase, Place};
use super::instance::{Instance, Sharing};
use super::launchers::Client;
use super::process::Status;
use super::{Caller, Callers, Harness, Identity, Process, ProcessId, names};
use crate::rules::SessionName;

impl Callers {
    /// The name that the harness's launcher gave, as far as that is known. `variable` is the harness's own.
    pub(super) fn given_name(&self, instance: &Instance, variable: Option<SessionName>) -> Option<SessionName> {
        match instance.sharing {
            None => variable,
            Some(Sharing::Worker) => variable.filter(|_| self.launchers.is_first_worker(instance.outermost().1)),
            Some(Sharing::Server) => {
                name_among(&self.launchers.clients(instance.harness, &self.root), instance.harness, variable)
            }
        }
    }

    /// The harness that has started this hook, itself or through a shell.
    pub fn runner_of(&self, hook: &Caller) -> Option<Harness> {
        hook.harness?;
        Status::lineage(hook.process.id).iter().skip(1).take(2).find_map(|it| Harness::of(&Process::read(it)))
    }

    /// Names a conversation whose hook is calling. `earlier` is the name that it had, if it is being resumed.
    pub fn seat(&self, hook: &Caller, id: &str, earlier: Option<SessionName>) -> Option<Conversation> {
        let seated = |name: SessionName, place| Conversation::new(id.to_owned(), name.clone(), name, place);
        if matches!(hook.identity, Identity::Unusable(_)) {
            return None;
        }
        let lineage = Status::lineage(hook.process.id);
        let declared = self.declared(&lineage).and_then(Identity::into_agent);
        let Some(instance) = Instance::nearest(&hook.process, &lineage) else {
            return Some(seated(declared.clone()?, Place { variable: declared, ..Place::default() }));
        };
        let (at, host) = instance.processes().find(|&(at, _)| !lineage[at].is_fork)?;
        let variable = self.declared(&lineage[at..]).and_then(Identity::into_agent);
        let prefix = instance.harness.name();
        let (given, lifeline) = match instance.sharing {
            _ if declared.is_some() && declared != variable => (declared, Some(host)),
            Some(Sharing::Server) => {
                let (given, client) = self.launcher(&instance, host, variable.clone());
                (earlier.clone().or(given), client)
            }
            Some(Sharing::Worker) => (earlier.clone().or(self.given_name(&instance, variable.clone())), Some(host)),
            None => {
                (self.inherited(instance.outermost().1, &lineage, variable.as_ref()).or(variable.clone()), Some(host))
            }
        };
        let unnamed = || match instance.sharing {
            Some(Sharing::Server) => names::conversation_name(prefix, id),
            _ => earlier.filter(|name| name.as_str().starts_with(prefix)).unwrap_or(instance.generated_name()),
        };
        let name = given.unwrap_or_else(unnamed);
        // One process may hold several conversations. Those that run at once can't be one agent.
        let is_rival = |other: &Conversation| other.id != id && other.name == name && other.phase == Phase::InTurn;
        let is_taken = self.conversations.lock().hosted_by(host).any(is_rival);
        let name = if is_taken { names::conversation_name(prefix, id) } else { name };
        Some(seated(name, Place { host: Some(host), variable, lifeline }))
    }

    /// The name and the process of the client that has just started a conversation, where only one can have.
    fn launcher(
        &self,
        instance: &Instance,
        server: ProcessId,
        variable: Option<SessionName>,
    ) -> (Option<SessionName>, Option<ProcessId>) {
        self.launchers.forget_clients();
        let mut clients = self.launchers.clients(instance.harness, &self.root);
        let conversations = self.conversations.lock();
        let hosted = conversations.hosted_by(server);
        let is_busy = |client: &Client| {
            hosted.clone().any(|known| known.phase == Phase::InTurn && known.place.lifeline == Some(client.id))
        };
        let is_new = |client: &Client| hosted.clone().all(|known| known.place.lifeline != Some(client.id));
        // A turn that was interrupted still looks busy, so that only ever speaks for a client that has yet to start.
        if clients.iter().any(is_new) {
            clients.retain(|client| !is_busy(client));
        }
        let variable = variable.filter(|_| hosted.clone().next().is_none());
        let sole = if let [client] = &clients[..] { Some(client.id) } else { None };
        (name_among(&clients, instance.harness, variable), sole)
    }

    /// Takes in a conversation, which may change whose any process is.
    pub fn welcome(&self, conversation: Conversation) {
        self.conversations.lock().add(conversation);
        self.forget_threads();
    }
}

/// The name that all of a server's clients have. The server's own counts where none has any, unless it is
/// only what Codex's daemon was left with by an earlier client.
fn name_among(clients: &[Client], harness: Harness, variable: Option<SessionName>) -> Option<SessionName> {
    match clients.first().map(|first| &first.name) {
        None => variable,
        Some(name) if clients.iter().any(|client| client.name != *name) => None,
        Some(name) => name.clone().or(variable.filter(|_| harness == Harness::OpenCode)),
    }
}
