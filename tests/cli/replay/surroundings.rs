//! What a transcript shows of the agent's shell, and of each command's output and time.

use sandbox_bench::model::Trace;
use serde_json::{Value, json};

use super::records::{call, case, lines, result};
use super::{import, open};
use crate::support::{assert_has, bench, exits};

fn shell_of(trace: &Trace) -> (Option<&str>, bool) {
    (trace.shell.as_deref(), trace.login_shell)
}

#[test]
fn mini_swe_agents_configuration_and_request_times_are_read() {
    let trace = open(case("known-from-log.traj.json")).unwrap();
    assert_eq!(trace.image.as_deref(), Some("example/task:1"));
    assert_eq!(shell_of(&trace), (Some("bash"), true));
    assert_eq!((json!(trace.env), trace.timeout), (json!({"PAGER": "cat"}), Some(60.0)));
    assert_eq!(trace.duration, Some(110.0));
    let step = &trace.steps[1];
    assert_eq!(step.output.as_deref(), Some("/usr/bin/python3: No module named pytest\n"));
    // The ten seconds between two requests are the model's and the command's together.
    assert_eq!((step.seconds, step.seconds_at_most, step.pause), (None, Some(11.0), None));
    assert_eq!(trace.steps[2].output.as_deref(), Some(""));
}

fn mini(class: &str, environment: Value, result: &str) -> String {
    let config = json!({"environment": environment, "environment_type": format!("a.b.{class}")});
    let asked = json!({"role": "assistant", "content": "```bash\nmake\n```"});
    let messages = json!([asked, {"role": "user", "content": result}]);
    json!({"trajectory_format": "mini-swe-agent-1", "info": {"config": config}, "messages": messages}).to_string()
}

#[test]
fn mini_swe_agents_shell_is_that_of_its_environment() {
    for (class, environment, expected) in [
        ("DockerEnvironment", json!({}), (Some("bash"), true)),
        ("DockerEnvironment", json!({"interpreter": ["bash", "-c"]}), (Some("bash"), false)),
        ("SingularityEnvironment", json!({}), (Some("bash"), false)),
        ("LocalEnvironment", json!({}), (Some("sh"), false)),
        ("OwnEnvironment", json!({}), (None, false)),
    ] {
        let trace = open(mini(class, environment, "<returncode>0</returncode>")).unwrap();
        assert_eq!(shell_of(&trace), expected, "{class}");
    }
}

#[test]
fn a_command_that_timed_out_is_a_step_if_its_limit_is_known() {
    let note = "The last command <command>make</command> timed out and has been killed.\n\
                The output of the command was:\n <output>\nso far\n</output>\nPlease try another";
    let step = &open(mini("LocalEnvironment", json!({"timeout": 30}), note)).unwrap().steps[0];
    assert_eq!(
        (step.timed_out, step.exit_code, step.output.as_deref()),
        (true, None, Some("so far\n"))
    );
    assert_has(&import(0, mini("LocalEnvironment", json!({}), note), &[]).stderr, "1  never ended");
}

#[test]
fn claude_codes_login_shell_and_limit_follow_its_release_and_its_words() {
    for (version, profile_once) in [("2.0.0", false), ("2.1.50", false), ("2.1.51", true)] {
        let mut asked = call("1", "Bash", json!({"command": "make"}));
        asked["version"] = json!(version);
        let mut answer = result("1", Value::Null);
        answer["message"]["content"][0]["is_error"] = json!(true);
        answer["message"]["content"][0]["content"] = json!("Command timed out after 5m 0s");
        let trace = open(lines(&[asked, answer])).unwrap();
        assert_eq!((trace.login_shell, trace.profile_once), (true, profile_once), "{version}");
        assert_eq!((trace.timeout, trace.steps[0].timeout), (Some(120.0), Some(300.0)));
        assert!(trace.steps[0].timed_out);
    }
}

#[test]
fn each_of_codexs_commands_has_its_own_shell_limit_time_and_output() {
    let item = |payload: Value| json!({"type": "response_item", "payload": payload});
    let ask = |id: &str, tool: &str, arguments: Value| {
        item(json!({"type": "function_call", "call_id": id, "name": tool, "arguments": arguments}))
    };
    let answer = |id: &str, output: &str| {
        item(json!({"type": "function_call_output", "call_id": id, "output": output}))
    };
    let git = json!({"commit_hash": "0123456789abcdef", "branch": "main"});
    let trace = open(lines(&[
        json!({"type": "session_meta", "payload": {"cwd": "/app", "git": git}}),
        ask("1", "shell", json!({"command": ["/bin/zsh", "-lc", "make"]})),
        answer("1", "Exit code: 0\nWall time: 2.5 seconds\nOutput:\nbuilt\n"),
        ask("2", "exec_command", json!({"cmd": "make check", "login": false})),
        answer("2", "Wall time: 10 seconds\nProcess running with session ID 7\nOutput:\none\n"),
        ask("3", "write_stdin", json!({"session_id": 7, "chars": ""})),
        answer("3", "Wall time: 1 seconds\nProcess exited with code 0\nOutput:\ntwo\n"),
    ]))
    .unwrap();
    assert_eq!(shell_of(&trace), (Some("zsh"), true));
    assert_eq!(json!([trace.commit, trace.branch]), json!(["0123456789abcdef", "main"]));
    let facts = trace
        .steps
        .iter()
        .map(|step| json!([step.login_shell, step.timeout, step.seconds, step.output]));
    assert_eq!(
        Value::from_iter(facts),
        json!([[null, 10.0, 2.5, "built\n"], [false, null, null, "one\ntwo\n"]])
    );
}

#[test]
fn a_night_is_named_and_is_not_the_agents_time() {
    let overnight = open(case("overnight.jsonl")).unwrap();
    assert_eq!((overnight.duration, overnight.away()), (Some(10.8), 16.0 * 3600.0));
    assert_eq!((overnight.steps[2].pause, overnight.steps[2].away), (Some(0.0), Some(57600.0)));
    assert_has(&import(0, case("overnight.jsonl"), &[]).stderr, "The user was away for 16 hours");
    assert_eq!(open(case("same-day.jsonl")).unwrap().away(), 0.0);
}

#[test]
fn a_wait_for_approval_is_the_users_and_a_long_command_is_the_agents() {
    for (milliseconds, away, at_most) in
        [(60_000, Some(3000.0), None), (3_600_000, None, Some(3001.0))]
    {
        let mut asked = call("1", "Bash", json!({"command": "make", "timeout": milliseconds}));
        asked["timestamp"] = json!("2026-05-01T10:00:00Z");
        let mut answer = result("1", Value::Null);
        answer["timestamp"] = json!("2026-05-01T10:50:00Z");
        let step = &open(lines(&[asked, answer])).unwrap().steps[0];
        assert_eq!((step.away, step.seconds_at_most), (away, at_most));
    }
}

#[test]
fn a_secret_is_hidden_in_output_and_warned_of_in_a_variable() {
    let environment = json!({"env": {"HF_TOKEN": "abcd1234"}});
    let said = "<returncode>0</returncode>\n<output>\nDB_PASSWORD=hunter2\n</output>";
    let ran = import(0, mini("DockerEnvironment", environment, said), &[]);
    assert_eq!(ran.json()["steps"][0]["output"], "DB_PASSWORD=…\n");
    assert_has(&ran.stderr, "`env` may hold a secret: HF_TOKEN");
    assert!(!ran.stderr.contains("abcd1234"));
}

#[test]
fn a_redacted_run_keeps_the_times_and_drops_output_variables_and_names() {
    let mut run = crate::export::private();
    let trace = run.traces.get_mut("log").unwrap();
    trace.env.insert("NAME".into(), "private".into());
    for name in [&mut trace.image, &mut trace.commit, &mut trace.branch, &mut trace.steps[0].output]
    {
        *name = Some("private".into());
    }
    trace.timeout = Some(60.0);
    trace.steps[0].seconds = Some(2.0);
    trace.steps[1].away = Some(900.0);
    let folder = tempfile::tempdir().unwrap();
    run.save(&folder.path().join("run")).unwrap();
    exits(0, &mut bench(folder.path(), &["export", "run", "-o", "public", "--redact"]));
    let text = std::fs::read_to_string(folder.path().join("public/traces/log.json")).unwrap();
    assert!(!text.contains("private") && !text.contains("NAME"), "{text}");
    let kept: Trace = serde_json::from_str(&text).unwrap();
    assert_eq!((kept.timeout, kept.steps[0].seconds, kept.away()), (Some(60.0), Some(2.0), 900.0));
}
