//! One call on a sandbox's control socket. The connection closes on every way out.

use std::io::{BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::Deserialize;

use super::Id;
use super::deadline::Deadline;
use super::event::Report;

/// The size of `sun_path`, which includes a NUL.
const ADDRESS_SIZE: usize = 108;

#[derive(Clone, Debug, PartialEq)]
pub enum Socket {
    File(PathBuf),
    Abstract(String),
}

/// What a release takes as the call's argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    Null,
    Id,
    /// The state file looks the same before and after the release that changed it.
    Either,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    success: bool,
    #[serde(default)]
    err: String,
    result: Option<Report>,
}

pub fn event(socket: &Socket, argument: Argument, id: &Id, deadline: Deadline) -> Result<Report> {
    let mut reply = call(socket, (argument != Argument::Null).then_some(id), deadline)?;
    if argument == Argument::Either && reply.err.contains("cannot unmarshal") {
        reply = call(socket, None, deadline)?;
    }
    let report = reply.result.filter(|_| reply.success);
    report.ok_or_else(|| anyhow!("the sandbox refused: {}", reply.err))
}

fn call(socket: &Socket, id: Option<&Id>, deadline: Deadline) -> Result<Reply> {
    let mut stream = match socket {
        Socket::File(path) => connect_file(path).with_context(|| path.display().to_string()),
        // Debian's build ends the name with a NUL.
        Socket::Abstract(name) => connect_abstract(name)
            .or_else(|_| connect_abstract(&format!("{name}\0")))
            .with_context(|| format!("@{name}")),
    }
    .context("cannot connect")?;
    let request = serde_json::json!({"method": "containerManager.Event", "arg": id});
    stream.write_all(request.to_string().as_bytes())?;
    // There is no delimiter and no end of file: read exactly one value.
    let reader = BufReader::new(deadline.reader(stream));
    Reply::deserialize(&mut serde_json::Deserializer::from_reader(reader))
        .context("cannot read the control socket's reply")
}

fn connect_file(path: &Path) -> rustix::io::Result<UnixStream> {
    if path.as_os_str().len() < ADDRESS_SIZE {
        return connect(&SocketAddrUnix::new(path)?);
    }
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    connect(&SocketAddrUnix::new(format!("/proc/self/fd/{}", handle.as_raw_fd()))?)
}

fn connect_abstract(name: &str) -> rustix::io::Result<UnixStream> {
    connect(&SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

/// Never blocks: a frozen sandbox's backlog fills up, and a blocking connect would wait for ever.
fn connect(address: &SocketAddrUnix) -> rustix::io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, address)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixListener;
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;

    const ANSWER: &str = r#"{"success":true,"err":"","result":{"event":{"data":{"pids":{"current":3}}},"containerUsage":null}}"#;

    /// Gives each reply to one connection, and holds it open until the caller closes it.
    fn exchange(
        argument: Argument,
        replies: &[&str],
        limit: Duration,
    ) -> (Result<Report>, Vec<Value>) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("control");
        let listener = UnixListener::bind(&path).unwrap();
        let serve = |reply: &&str| {
            let mut stream = listener.accept().unwrap().0;
            let mut request = serde_json::Deserializer::from_reader(&stream);
            let request = Value::deserialize(&mut request).unwrap();
            let _ = stream.write_all(reply.as_bytes());
            let _ = stream.read(&mut [0]);
            request["arg"].clone()
        };
        std::thread::scope(|scope| {
            let server = scope.spawn(|| replies.iter().map(serve).collect());
            let id = "app".parse().unwrap();
            let report = event(&Socket::File(path), argument, &id, Deadline::after(limit));
            (report, server.join().unwrap())
        })
    }

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_release_that_cannot_take_the_id_is_asked_again_without() {
        let refusal = r#"{"success":false,"err":"json: cannot unmarshal string into Go value of type struct {}","result":null}"#;
        let (report, arguments) = exchange(Argument::Either, &[refusal, ANSWER], LONG);
        assert!(report.is_ok());
        assert_eq!(arguments, [json!("app"), Value::Null]);
    }

    #[test]
    fn a_refusal_keeps_its_words() {
        let (report, _) = exchange(Argument::Either, &[r#"{"err":"container not found"}"#], LONG);
        assert_eq!(report.unwrap_err().to_string(), "the sandbox refused: container not found");
    }

    #[test]
    fn half_a_reply_ends_at_the_deadline_and_the_socket_is_closed() {
        let (report, _) = exchange(Argument::Id, &[&ANSWER[..30]], Duration::from_millis(50));
        assert!(format!("{:#}", report.unwrap_err()).contains("no answer in time"));
    }

    #[test]
    fn an_endless_reply_is_cut_off() {
        let endless = format!(r#"{{"err":"{}"#, "x".repeat(2 << 20));
        let (report, _) = exchange(Argument::Id, &[&endless], LONG);
        assert!(format!("{:#}", report.unwrap_err()).contains("EOF"));
    }
}
