//! Ending what this process has started, and being told to end.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System};

const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A process whose parent ends stays among our descendants. Other systems have no way to ask that.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
}

/// When that process began, in seconds since 1970.
pub fn start_time(id: u32) -> Option<u64> {
    alone(id).process(Pid::from_u32(id)).map(sysinfo::Process::start_time)
}

/// At once, and nothing below it.
pub fn kill_one(id: u32) {
    alone(id).process(Pid::from_u32(id)).map(sysinfo::Process::kill);
}

fn alone(id: u32) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[Pid::from_u32(id)]),
        true,
        ProcessRefreshKind::nothing(),
    );
    system
}

/// Ends `root` and all below it, by force after 5 s, but neither this process nor the tree of
/// `spared`. A process group would not do: an agent gives each command a session of its own.
pub fn kill_tree(root: u32, spared: Option<u32>) {
    let (mut system, deadline) = (System::new(), Instant::now() + GRACE);
    let (mut tree, mut asked) = (BTreeSet::from([Pid::from_u32(root)]), BTreeSet::new());
    loop {
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        // The id of one that is gone may soon be a stranger's.
        tree.retain(|pid| system.process(*pid).is_some());
        while let Some(child) = system.processes().values().find(|process| {
            // Windows keeps the id of a parent that is long gone, and gives it to another.
            let parent =
                process.parent().filter(|it| tree.contains(it)).and_then(|it| system.process(it));
            parent.is_some_and(|parent| parent.start_time() <= process.start_time())
                && !tree.contains(&process.pid())
                && Some(process.pid().as_u32()) != spared
        }) {
            tree.insert(child.pid());
        }
        let others = tree.iter().filter(|pid| pid.as_u32() != std::process::id());
        let living: Vec<_> = others
            .filter_map(|pid| system.process(*pid))
            .filter(|it| it.status() != ProcessStatus::Zombie)
            .collect();
        if living.is_empty() || Instant::now() > deadline + GRACE {
            return;
        }
        for process in living {
            let is_waited_for = Instant::now() < deadline
                && (!asked.insert(process.pid()) || process.kill_with(Signal::Term).is_some());
            if !is_waited_for {
                process.kill();
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[cfg(unix)]
pub fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Listening for a hang-up would undo `nohup`. Where the system does not tell, its mark is that it
/// takes stderr off the terminal.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored
        .map_or_else(|| !std::io::IsTerminal::is_terminal(&std::io::stderr()), |mask| mask & 1 == 1)
}

#[cfg(windows)]
pub fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let mut signals = (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = signals.0.recv() => {}
            _ = signals.1.recv() => {}
            _ = signals.2.recv() => {}
            _ = signals.3.recv() => {}
        }
    })
}

/// Windows passes these to every child, even one that has others. A caller that reads our output
/// would then wait for the end of the host too.
#[cfg(windows)]
#[expect(unsafe_code)]
pub fn keep_own_pipes() {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    for handle in [stdin().as_raw_handle(), stdout().as_raw_handle(), stderr().as_raw_handle()] {
        // SAFETY: it only clears a flag, and fails without harm on a handle that is not open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}
