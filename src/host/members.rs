//! Which processes belong to a container, or to a pod, in which role, and why. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{cgroup, helper};
use crate::model::{Entry, Role, Snapshot};

/// How much of an id Docker shows, and so how much people type.
const SHORT_ID: usize = 12;

#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub entry: &'a Entry,
    pub role: Role,
    pub reasons: Vec<String>,
}

pub struct Members<'a> {
    /// A container's id, or a pod's uid.
    id: &'a str,
    /// That, and the ids of a pod's containers.
    ids: BTreeSet<&'a str>,
    /// The cgroup that holds them all, where the sandbox has named one.
    cgroup: Option<&'a str>,
    /// `None` if the engine's pid is gone, or is by now another process.
    pub init: Option<&'a Entry>,
    /// In order of pid, zombies included.
    pub all: Vec<Member<'a>>,
    /// They mention the container, and nothing more.
    pub bystanders: Vec<&'a Entry>,
}

/// Parents and children. A parent that started after its child is a later user of that pid.
struct Family<'a> {
    by_pid: BTreeMap<i32, &'a Entry>,
    children: BTreeMap<i32, Vec<&'a Entry>>,
}

impl<'a> Family<'a> {
    fn new(entries: &'a [Entry]) -> Self {
        let by_pid = entries.iter().map(|entry| (entry.pid, entry)).collect();
        let mut family = Self { by_pid, children: BTreeMap::new() };
        for entry in entries {
            if let Some(parent) = family.parent(entry) {
                family.children.entry(parent.pid).or_default().push(entry);
            }
        }
        family
    }

    fn parent(&self, child: &Entry) -> Option<&'a Entry> {
        self.by_pid.get(&child.parent).copied().filter(|parent| parent.started <= child.started)
    }

    fn descendants(&self, roots: impl IntoIterator<Item = &'a Entry>) -> BTreeSet<i32> {
        let mut found = BTreeSet::new();
        let mut waiting: Vec<_> = roots.into_iter().collect();
        while let Some(entry) = waiting.pop() {
            let children = self.children.get(&entry.pid).into_iter().flatten();
            waiting.extend(children.filter(|child| found.insert(child.pid)));
        }
        found
    }
}

/// All that ties processes to one container, found once so that each process can be held against it.
struct Ties<'a> {
    id: &'a str,
    ids: BTreeSet<&'a str>,
    init: Option<&'a Entry>,
    /// gVisor's own shim had no `-id` before release 20260427. A pod has one for each container.
    unnamed_shims: BTreeSet<i32>,
    below_init: BTreeSet<i32>,
    below_shim: BTreeSet<i32>,
    in_gvisor: bool,
    in_kata: bool,
}

impl<'a> Ties<'a> {
    fn find(snapshot: &'a Snapshot, family: &Family<'a>) -> Self {
        let id = snapshot.container.as_str();
        let processes = &snapshot.processes;
        let in_pod: Vec<_> =
            processes.iter().filter(|entry| cgroup::is_in_pod(&entry.cgroups, id)).collect();
        let mut ids: BTreeSet<_> = in_pod.iter().filter_map(|entry| container_of(entry)).collect();
        ids.insert(id);

        // The pid alone proves nothing: it may be reused, or be that of another machine.
        let init = family.by_pid.get(&snapshot.init).copied().filter(|init| {
            cgroup::paths(&init.cgroups).any(|path| path.contains(id))
                || snapshot.cgroup.as_ref().is_some_and(|path| is_below(init, path))
                || cgroup::is_in_pod(&init.cgroups, id)
                || named(init, &ids).is_some()
                || family.parent(init).is_some_and(|parent| named(parent, &ids).is_some())
        });

        let mut unnamed_shims = Vec::new();
        for parent in init.into_iter().chain(in_pod).filter_map(|entry| family.parent(entry)) {
            if helper::is_shim(&parent.cmdline) && helper::recognise(&parent.cmdline).is_none() {
                unnamed_shims.push(parent);
            }
        }
        // Such as the conmon of Podman, whatever it is called.
        if let Some(path) = &snapshot.cgroup {
            let parent = init.and_then(|init| family.parent(init));
            unnamed_shims.extend(parent.filter(|parent| is_below(parent, path)));
        }
        let has_role = |entry, role| named(entry, &ids).is_some_and(|helper| helper.role == role);
        let named_shims: Vec<_> =
            processes.iter().filter(|entry| has_role(entry, Role::Shim)).collect();
        Self {
            id,
            init,
            unnamed_shims: unnamed_shims.iter().map(|shim| shim.pid).collect(),
            below_init: family.descendants(init),
            below_shim: family.descendants(named_shims.iter().copied().chain(unnamed_shims)),
            in_gvisor: init.is_some_and(|init| has_role(init, Role::Sandbox)),
            in_kata: named_shims.iter().any(|shim| helper::is_kata_shim(&shim.cmdline)),
            ids,
        }
    }

    fn is_init(&self, entry: &Entry) -> bool {
        self.init.is_some_and(|init| init.pid == entry.pid)
    }

    /// Why a process belongs to the container. Empty if it does not.
    fn reasons(&self, entry: &Entry, own_cgroup: Option<&str>) -> Vec<String> {
        let descends = self.below_init.contains(&entry.pid);
        let mut reasons = Vec::new();
        if self.is_init(entry) {
            reasons.push("is the container's init".into());
        }
        if let Some(path) = own_cgroup {
            reasons.push(format!("in cgroup {}", path.replace(self.id, short_id(self.id))));
        }
        if descends {
            reasons.push("descends from the init".into());
        }
        if let Some(helper) = named(entry, &self.ids) {
            reasons.push(format!("names the container in {}", helper.place));
        }
        if self.unnamed_shims.contains(&entry.pid) {
            reasons.push("is the shim that started the init".into());
        }
        if self.below_shim.contains(&entry.pid) && !descends && !self.is_init(entry) {
            reasons.push("descends from the shim".into());
        }
        reasons
    }

    /// Of a process that belongs to the container.
    fn role(&self, entry: &Entry, in_own_cgroup: bool) -> Role {
        let descends = self.below_init.contains(&entry.pid);
        match named(entry, &self.ids) {
            Some(helper) => helper.role,
            None if self.unnamed_shims.contains(&entry.pid) => Role::Shim,
            None if self.in_gvisor && helper::is_fd_parking(&entry.name) => Role::Parking,
            None if self.in_gvisor && descends => Role::Stub,
            None if self.in_kata => kata_role(entry, self.is_init(entry)),
            // Under gVisor no work runs as a process of the host: this is `runsc` itself.
            None if self.in_gvisor => Role::Shim,
            None if self.is_init(entry) || descends || in_own_cgroup => Role::Workload,
            None => Role::Shim,
        }
    }
}

impl<'a> Members<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let family = Family::new(&snapshot.processes);
        let ties = Ties::find(snapshot, &family);
        let mut members = Self {
            id: ties.id,
            ids: ties.ids.clone(),
            cgroup: snapshot.cgroup.as_deref(),
            init: ties.init,
            all: Vec::new(),
            bystanders: Vec::new(),
        };
        for entry in family.by_pid.values().copied() {
            let own_cgroup = members.own_cgroup_of(entry);
            let reasons = ties.reasons(entry, own_cgroup);
            if !reasons.is_empty() {
                // A cgroup that the sandbox has named holds its helpers too.
                let role = ties.role(entry, own_cgroup.is_some() && members.cgroup.is_none());
                members.all.push(Member { entry, role, reasons });
            } else if entry.cmdline.iter().any(|word| word.contains(short_id(ties.id))) {
                members.bystanders.push(entry);
            }
        }
        members
    }

    /// The container's cgroup that a process is in: the one for memory, or else any.
    fn own_cgroup_of(&self, entry: &'a Entry) -> Option<&'a str> {
        let for_memory = cgroup::path(&entry.cgroups, cgroup::MEMORY);
        let mut paths = for_memory.into_iter().chain(cgroup::paths(&entry.cgroups));
        paths.find_map(|path| self.own_cgroup(path))
    }

    /// `path` cut back to a cgroup that is the container's alone, if it lies in one.
    pub fn own_cgroup<'p>(&self, path: &'p str) -> Option<&'p str> {
        if let Some(named) = self.cgroup {
            return path.get(..named.len()).filter(|_| Path::new(path).starts_with(named));
        }
        let of_init = |name: &str| {
            let mut paths = self.init.iter().flat_map(|init| cgroup::paths(&init.cgroups));
            name.contains(self.id) && paths.any(|path| path.split('/').any(|part| part == name))
        };
        cgroup::up_to(path, |name| {
            cgroup::container_in(name).is_some_and(|id| self.ids.contains(id))
                || cgroup::pod_in(name).is_some_and(|uid| uid == self.id)
                || of_init(name)
        })
    }

    pub fn is_pod(&self) -> bool {
        self.ids.len() > 1
    }

    pub fn alive(&self) -> impl Iterator<Item = &Member<'a>> {
        self.all.iter().filter(|member| member.entry.is_alive())
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Entry> {
        self.alive().filter(move |member| member.role == role).map(|member| member.entry)
    }

    pub fn kata_shim(&self) -> Option<&'a Entry> {
        self.with_role(Role::Shim).find(|shim| helper::is_kata_shim(&shim.cmdline))
    }

    pub fn memory_cgroups(&self) -> BTreeSet<&'a str> {
        let paths = self.alive().filter_map(|one| cgroup::path(&one.entry.cgroups, cgroup::MEMORY));
        paths.filter_map(|path| self.own_cgroup(path)).collect()
    }
}

/// The helper that a process is, if it names one of these containers.
fn named<'a>(entry: &'a Entry, ids: &BTreeSet<&str>) -> Option<helper::Helper<'a>> {
    helper::recognise(&entry.cmdline).filter(|helper| ids.contains(helper.container))
}

/// Of a process in a pod's cgroup. gVisor's are in no container's own, but name one.
fn container_of(entry: &Entry) -> Option<&str> {
    let path = cgroup::path(&entry.cgroups, cgroup::MEMORY).unwrap_or_default();
    // From the innermost outwards, so the last is the cgroup just below the pod's.
    let below_pod = path.rsplit('/').take_while(|name| cgroup::pod_in(name).is_none());
    let by_cgroup = below_pod.filter_map(cgroup::container_in).last();
    by_cgroup.or_else(|| Some(helper::recognise(&entry.cmdline)?.container))
}

fn is_below(entry: &Entry, parent: &str) -> bool {
    cgroup::paths(&entry.cgroups).any(|path| Path::new(path).starts_with(parent))
}

/// The process that stands for a sandbox which names only its cgroup.
pub fn oldest_below(entries: &[Entry], cgroup: &str) -> Option<i32> {
    let own = entries.iter().filter(|entry| entry.is_alive() && is_below(entry, cgroup));
    own.min_by_key(|entry| (entry.started, entry.pid)).map(|entry| entry.pid)
}

/// The process that stands for a pod: its sandbox or hypervisor, or else its oldest.
pub fn init_of_pod(entries: &[Entry], uid: &str) -> Option<i32> {
    let own = entries.iter().filter(|it| it.is_alive() && cgroup::is_in_pod(&it.cgroups, uid));
    let first = own.min_by_key(|entry| {
        let role = helper::recognise(&entry.cmdline).map(|helper| helper.role);
        (!matches!(role, Some(Role::Sandbox | Role::Hypervisor)), entry.started, entry.pid)
    });
    first.map(|entry| entry.pid)
}

/// For a process of Kata that does not name its container, such as a zombie.
fn kata_role(entry: &Entry, is_init: bool) -> Role {
    let name = std::slice::from_ref(&entry.name);
    match helper::hypervisor(&entry.cmdline).or(helper::hypervisor(name)) {
        Some(_) => Role::Hypervisor,
        // The kernel keeps 15 characters of a name.
        None if is_init || entry.name == "cloud-hyperviso" => Role::Hypervisor,
        None if entry.name == "virtiofsd" => Role::Virtiofsd,
        None => Role::Shim,
    }
}

pub fn short_id(id: &str) -> &str {
    id.get(..SHORT_ID).unwrap_or(id)
}
