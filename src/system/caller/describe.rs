//! Works out a [`Caller`] from a process and its ancestors.
//!
//! The declared session comes first. A harness's hooks can then say which of its agents is calling, and a harness that
//! was given no session gets a name of its own. Anyone who is left is the person.

use super::cache::Thread;
use super::instance::{Instance, Member};
use super::panes::is_from_server;
use super::process::Status;
use super::{Caller, Callers, Habits, Harness, Identity, Origin, Process, ProcessId, program};
use crate::rules::SessionName;

impl Callers {
    pub(super) fn describe(&self, thread: &Thread) -> Caller {
        // The parent may have changed since the thread was first seen.
        let lineage = Status::lineage(thread.status.id);
        if lineage.is_empty() {
            return Caller::unknown();
        }
        let instance = Instance::nearest(&thread.process, &lineage);
        let below_harness = match &instance {
            Some(instance) => &lineage[..instance.innermost().depth],
            None => &lineage[..],
        };
        let family = family(&thread.process, &lineage);
        let formatter = family.iter().rfind(|member| program::is_listed(member, &self.formatters));
        let mut caller = Caller {
            origin: Origin::of(below_harness),
            identity: self.declared(&lineage).or_else(|| self.identity_by_mark(&lineage)).unwrap_or(Identity::Human),
            harness: instance.as_ref().map(|instance| instance.harness),
            role: thread.role,
            habits: Habits::of(&thread.process),
            formatter: formatter.map(|formatter| formatter.id),
            family: family.last().map_or(thread.process.id, |outermost| outermost.id),
            forked_from: forked_from(&lineage),
            process: thread.process.clone(),
            ..Caller::unknown()
        };
        if let Identity::Agent(name) = &caller.identity {
            // A shell's children are its commands, where another program's may be its workers.
            let above = if caller.habits.is_shell { 1 } else { family.len() };
            caller.is_first = self.declared_session(&lineage[above..]).as_ref() != Some(name);
        }
        if !matches!(caller.identity, Identity::Unusable(_)) {
            self.find_agent(&mut caller, &lineage, instance.as_ref());
        }
        caller.forced = matches!(caller.identity, Identity::Human) && self.is_forced(&lineage);
        caller
    }

    /// Corrects the caller's identity by what is known of harnesses. The variable alone doesn't say which of a
    /// harness's agents is calling, and there may be no variable.
    fn find_agent(&self, caller: &mut Caller, lineage: &[Status], instance: Option<&Instance>) {
        let declared = caller.identity.clone().into_agent();
        if let Some(instance) = instance
            && self.follow_hooks(caller, declared.as_ref(), lineage, instance)
        {
            caller.is_hooked = true;
            return;
        }

        // A harness may itself have been started from an agent's shell, and then has that shell's tag.
        let tagged = match instance {
            Some(instance) => instance.outermost().id,
            None => caller.process.id,
        };
        let mut name = self.session_by_tag(tagged, lineage, declared.as_ref()).or(declared.clone());
        if name.is_none() && !self.conversations.lock().is_empty() && has_tag_from_server(tagged, lineage) {
            caller.identity = Identity::Unknown;
        }

        if let Some(instance) = instance
            && (instance.works_in(&self.root) || name.is_some())
        {
            let outermost = instance.outermost();
            if instance.sharing.is_some() && declared == self.declared_session(&lineage[outermost.depth..]) {
                name = self.given_name(instance, name);
            }
            if name.is_none() {
                name = Some(instance.generated_name());
                caller.lifeline = Some(outermost.id);
            }
        }

        if let Some(name) = name {
            let conversations = self.conversations.lock();
            let started = caller.process.id.started;
            caller.is_hooked = conversations.has_command_for(&name, started);
            caller.credit(conversations.of_session(name, started));
        }
    }

    /// Credits the caller to one of the harness's agents. It does nothing, and returns false, if the harness has no
    /// hooks or the caller was given a session of its own.
    fn follow_hooks(
        &self,
        caller: &mut Caller,
        declared: Option<&SessionName>,
        lineage: &[Status],
        instance: &Instance,
    ) -> bool {
        let Some((host, host_session)) = self.host_of(instance) else { return false };
        // The host's child in the lineage is the shell of a tool call. `/proc` is read before the lock is taken.
        let mut shell = None;
        let mut tag = None;
        if host.depth > 0 {
            let status = &lineage[host.depth - 1];
            tag = instance.harness.tag_of(status.id);
            shell = Some(Process::read(status));
        }

        let conversations = self.conversations.lock();
        let hosted = conversations.hosted_by(host.id);
        if !hosted.clone().any(|known| known.hands_down(declared)) {
            return false;
        }
        let mut owner = hosted.clone().find(|known| Some(&known.id) == tag.as_ref());
        let is_subagents = owner.is_none() && tag.is_some();
        if owner.is_none() && !instance.harness.tags_every_shell() {
            owner = hosted.filter(|known| known.name == host_session).last();
        }

        if let Some(shell) = shell
            && let Some(owner) = owner
        {
            if !owner.hands_down(declared) {
                return false;
            }
            caller.credit(conversations.of_shell(owner, is_subagents, shell.id.started, &shell.args.concat()));
        } else {
            caller.identity = Identity::Agent(host_session);
            caller.host = Some(host.id);
        }
        true
    }

    /// The instance's process that has hooks, with the session that its own doings are credited to.
    fn host_of(&self, instance: &Instance) -> Option<(Member, SessionName)> {
        for member in instance.members() {
            if let Some(session) = self.conversations.lock().of_host(member.id) {
                return Some((member, session));
            }
        }
        None
    }

    /// The session of the conversation from whose shell the process comes, though that shell may have exited since.
    pub(super) fn session_by_tag(
        &self,
        process: ProcessId,
        lineage: &[Status],
        declared: Option<&SessionName>,
    ) -> Option<SessionName> {
        if self.conversations.lock().is_empty() {
            return None;
        }
        let mut tags = Vec::new();
        for harness in Harness::ALL {
            if let Some(tag) = harness.tag_of(process)
                && !is_from_server(lineage, harness.tag_variable(), tag.as_bytes())
            {
                tags.push(tag);
            }
        }
        let conversations = self.conversations.lock();
        let newest = conversations.all().rfind(|known| tags.contains(&known.id) && known.hands_down(declared))?;
        Some(newest.name.clone())
    }
}

/// Whether the process has a conversation's tag only because a multiplexer's server has it.
fn has_tag_from_server(process: ProcessId, lineage: &[Status]) -> bool {
    Harness::ALL.iter().any(|harness| {
        harness.tag_of(process).is_some_and(|tag| is_from_server(lineage, harness.tag_variable(), tag.as_bytes()))
    })
}

/// The process, and the ancestors just above it that run the same executable, as a program and its workers do.
fn family(process: &Process, lineage: &[Status]) -> Vec<Process> {
    let mut family = vec![process.clone()];
    for status in lineage.iter().skip(1) {
        let ancestor = Process::read(status);
        if ancestor.exe != process.exe {
            break;
        }
        family.push(ancestor);
    }
    family
}

/// The ancestors that the first process is a fork of, with no `exec` in between.
fn forked_from(lineage: &[Status]) -> Vec<ProcessId> {
    let mut ancestors = Vec::new();
    for (child, parent) in lineage.iter().zip(lineage.iter().skip(1)) {
        if !child.is_fork {
            break;
        }
        ancestors.push(parent.id);
    }
    ancestors
}
