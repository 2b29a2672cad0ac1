//! The session of a harness as a whole, and of each conversation that starts in it.

use super::conversations::{Conversation, Phase, Place};
use super::instance::{Instance, Sharing};
use super::launchers::Client;
use super::process::Status;
use super::{Caller, Callers, Harness, Identity, Process, ProcessId, names};
use crate::rules::SessionName;

/// What is known of whoever started a conversation.
struct Starter {
    name: Option<SessionName>,
    /// The process that the conversation's session ends with.
    lifeline: Option<ProcessId>,
}

impl Callers {
    /// The name that the harness's launcher gave, as far as that is known. `variable` is what the harness's own
    /// environment declares.
    pub(super) fn given_name(&self, instance: &Instance, variable: Option<SessionName>) -> Option<SessionName> {
        match instance.sharing {
            None => variable,
            Some(Sharing::Worker) => {
                let name = variable?;
                if self.launchers.is_first_worker(instance.outermost().id) { Some(name) } else { None }
            }
            Some(Sharing::Server) => {
                name_among(&self.launchers.clients(instance.harness, &self.root), instance.harness, variable)
            }
        }
    }

    /// The harness that has started this hook, itself or through a shell.
    pub fn runner_of(&self, hook: &Caller) -> Option<Harness> {
        hook.harness?;
        let lineage = Status::lineage(hook.process.id);
        // A hook asks the daemon from a fork of itself.
        let own_processes = if lineage.first()?.is_fork { 2 } else { 1 };
        lineage.iter().skip(own_processes).take(2).find_map(|ancestor| Harness::of(&Process::read(ancestor)))
    }

    /// Names a conversation whose hook is calling. `earlier` is the name that it had, if it is being resumed.
    pub fn name_conversation(&self, hook: &Caller, id: &str, earlier: Option<SessionName>) -> Option<Conversation> {
        if matches!(hook.identity, Identity::Unusable(_)) {
            return None;
        }
        let lineage = Status::lineage(hook.process.id);
        let declared = self.declared_session(&lineage);
        let Some(instance) = Instance::nearest(&hook.process, &lineage) else {
            // A program that ortak doesn't know calls the hook, so only a declared session can name its agent.
            let name = declared?;
            let place = Place { variable: Some(name.clone()), ..Place::default() };
            return Some(Conversation::new(id.to_owned(), name.clone(), name, place));
        };
        let host = instance.members().find(|member| !lineage[member.depth].is_fork)?;
        let variable = self.declared_session(&lineage[host.depth..]);

        let mut lifeline = Some(host.id);
        let given = if declared.is_some() && declared != variable {
            // The harness has given the hook another session than its own.
            declared
        } else {
            match instance.sharing {
                Some(Sharing::Server) => {
                    let starter = self.starter_on_server(&instance, host.id, variable.clone());
                    lifeline = starter.lifeline;
                    earlier.clone().or(starter.name)
                }
                Some(Sharing::Worker) => earlier.clone().or(self.given_name(&instance, variable.clone())),
                None => self.session_by_tag(instance.outermost().id, &lineage, variable.as_ref()).or(variable.clone()),
            }
        };
        let mut name = given.unwrap_or_else(|| made_up_name(&instance, id, earlier));
        // One process may hold several conversations. Those that run at once can't be one agent.
        if self.is_in_another_turn(host.id, id, &name) {
            name = names::conversation_name(instance.harness.name(), id);
        }
        Some(Conversation::new(id.to_owned(), name.clone(), name, Place { host: Some(host.id), variable, lifeline }))
    }

    /// Whether another of the host's conversations is in a turn under this name.
    fn is_in_another_turn(&self, host: ProcessId, id: &str, name: &SessionName) -> bool {
        let conversations = self.conversations.lock();
        conversations.hosted_by(host).any(|other| other.id != id && other.name == *name && other.phase == Phase::InTurn)
    }

    /// Finds the client that has just started a conversation on this server, where only one can have.
    fn starter_on_server(&self, instance: &Instance, server: ProcessId, mut variable: Option<SessionName>) -> Starter {
        self.launchers.forget_clients();
        let mut clients = self.launchers.clients(instance.harness, &self.root);
        let conversations = self.conversations.lock();
        let hosted: Vec<_> = conversations.hosted_by(server).collect();
        // A turn that was interrupted still looks busy. So busy clients are ruled out only if there is one that has
        // yet to start a conversation.
        if clients.iter().any(|client| !hosted.iter().any(|known| is_started_by(known, client))) {
            clients.retain(|client| {
                !hosted.iter().any(|known| is_started_by(known, client) && known.phase == Phase::InTurn)
            });
        }
        // The server's own variable speaks only for its first conversation.
        if !hosted.is_empty() {
            variable = None;
        }
        let lifeline = if let [client] = &clients[..] { Some(client.id) } else { None };
        Starter { name: name_among(&clients, instance.harness, variable), lifeline }
    }

    /// Takes in a conversation, which may change whose any process is.
    pub fn add_conversation(&self, conversation: Conversation) {
        self.conversations.lock().add(conversation);
        self.forget_threads();
    }
}

fn is_started_by(conversation: &Conversation, client: &Client) -> bool {
    conversation.place.lifeline == Some(client.id)
}

/// The name of a conversation that nobody has named. A resumed one keeps a name that was made up for it before.
fn made_up_name(instance: &Instance, id: &str, earlier: Option<SessionName>) -> SessionName {
    let prefix = instance.harness.name();
    if instance.sharing == Some(Sharing::Server) {
        return names::conversation_name(prefix, id);
    }
    match earlier {
        Some(name) if name.as_str().starts_with(prefix) => name,
        _ => instance.generated_name(),
    }
}

/// The name that all of a server's clients have. `variable` is the server's own, which counts if it has no clients.
fn name_among(clients: &[Client], harness: Harness, variable: Option<SessionName>) -> Option<SessionName> {
    let Some(first) = clients.first() else { return variable };
    if clients.iter().any(|client| client.name != first.name) {
        return None;
    }
    // Someone starts OpenCode's server on purpose, so its name holds for clients that have none. Codex's daemon has
    // only what an earlier client left it with.
    if first.name.is_none() && harness == Harness::OpenCode {
        return variable;
    }
    first.name.clone()
}
