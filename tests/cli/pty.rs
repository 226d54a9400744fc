//! The binary in a real terminal, and a screen that shows what it has drawn there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::{env, thread};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};
use tokio::signal::unix::{SignalKind, signal};

use crate::support::{Stack, wait_for};

const LAUNCH: &str = "--launch-in-terminal";
pub const CTRL_C: &str = "\x03";

/// Becomes the command that follows, as a shell would start it: in the foreground of the terminal on stdin.
pub fn launch_if_asked() {
    let args: Vec<_> = env::args_os().collect();
    if let [_, flag, program, args @ ..] = &args[..]
        && flag == LAUNCH
    {
        rustix::process::setsid().unwrap();
        rustix::process::ioctl_tiocsctty(io::stdin()).unwrap();
        // Tests may run under `nohup`. An ignored signal stays so through exec, and a handled one gets its default.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let _handler = runtime.block_on(async { signal(SignalKind::hangup()).unwrap() });
        panic!("{}", Command::new(program).args(args).exec());
    }
}

pub struct Pty {
    child: Child,
    keyboard: File,
    written: Arc<Mutex<Vec<u8>>>,
    reader: thread::JoinHandle<()>,
}

impl Pty {
    pub fn start(stack: &Stack, args: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::of(stack.command(args).envs(variables.iter().copied()))
    }

    pub fn of(wanted: &Command) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        // Otherwise Ctrl-C discards whatever output has not been read yet.
        let mut modes = tcgetattr(&device).unwrap();
        modes.local_modes |= LocalModes::NOFLSH;
        tcsetattr(&device, OptionalActions::Now, &modes).unwrap();
        let keyboard = File::from(master);
        resize(&keyboard, 100);

        let mut command = Command::new(env::current_exe().unwrap());
        command
            .arg(LAUNCH)
            .arg(wanted.get_program())
            .args(wanted.get_args())
            .current_dir(wanted.get_current_dir().unwrap());
        command
            .env_clear()
            .env("TERM", "xterm")
            .envs(wanted.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);

        let (child, written) = (command.spawn().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let (mut source, sink) = (keyboard.try_clone().unwrap(), written.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = source.read(&mut buffer) {
                sink.lock().extend(&buffer[..count]);
            }
        });
        Self { child, keyboard, written, reader }
    }

    pub fn types(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Sends what a shell does when its terminal closes.
    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
    }

    pub fn resize(&self, columns: u16) {
        resize(&self.keyboard, columns);
    }

    /// All that it has written, with its escape codes.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.written.lock()).into_owned()
    }

    /// What stands on the screen and in its scrollback. The live area's eraser is the only movement that it knows.
    pub fn screen(&self) -> String {
        let (raw, mut lines) = (self.raw(), Vec::new());
        for line in raw.split("\r\n") {
            let mut rest = line;
            while let Some((eraser, after)) = rest.split_once("A\x1b[J") {
                let rows: usize = eraser.rsplit("\r\x1b[").next().unwrap().parse().unwrap();
                lines.truncate(lines.len().checked_sub(rows).expect("it erases only what it has written"));
                rest = after;
            }
            lines.push(console::strip_ansi_codes(rest));
        }
        lines.join("\n")
    }

    /// Blocks until a line on the screen holds all of `texts`, and gives the screen.
    #[track_caller]
    pub fn shows(&self, texts: &[&str]) -> String {
        wait_for(&format!("{texts:?} on the screen"), || {
            let (has_ended, screen) = (self.reader.is_finished(), self.screen());
            let found = screen.lines().any(|line| texts.iter().all(|text| line.contains(text)));
            assert!(found || !has_ended, "it ended without showing {texts:?}:\n{screen}");
            found.then_some(screen)
        })
    }

    /// Blocks until it has ended with this code, and gives the screen.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        assert_eq!(self.wait(), Some(code), "{}", self.screen());
        self.screen()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        wait_for("the end", || self.child.try_wait().unwrap().filter(|_| self.reader.is_finished())).code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn resize(terminal: &File, ws_col: u16) {
    tcsetwinsize(terminal, Winsize { ws_row: 24, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}
