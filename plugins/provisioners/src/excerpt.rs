//! Bounds what is kept of a provisioner's output: its start as it comes, and its end once it has ended.

use std::collections::VecDeque;

use super::Output;

const START: Size = Size { lines: 10_000, bytes: 1 << 20 };
const END: Size = Size { lines: 1_000, bytes: 256 << 10 };

#[derive(Clone, Copy, Default)]
struct Size {
    lines: u64,
    bytes: u64,
}

impl Size {
    fn add(&mut self, line: &str) {
        *self = Size { lines: self.lines + 1, bytes: self.bytes + line.len() as u64 + 1 };
    }

    fn remove(&mut self, line: &str) {
        *self = Size { lines: self.lines - 1, bytes: self.bytes - line.len() as u64 - 1 };
    }

    fn exceeds(self, limit: Size) -> bool {
        self.lines > limit.lines || self.bytes > limit.bytes
    }
}

/// Passes on the end when it is dropped.
pub(super) struct Excerpt<'a> {
    output: Output<'a>,
    all: Size,
    end: VecDeque<String>,
    end_size: Size,
    left_out: Size,
}

impl<'a> Excerpt<'a> {
    pub fn new(output: Output<'a>) -> Self {
        let none = Size::default();
        Self { output, all: none, end: VecDeque::new(), end_size: none, left_out: none }
    }

    pub fn push(&mut self, line: &str) {
        self.all.add(line);
        if !self.all.exceeds(START) {
            return (self.output)(line);
        }
        if self.end.is_empty() {
            (self.output)("(the output is long, so only its end follows, when the provisioner has ended)");
        }
        self.end_size.add(line);
        self.end.push_back(line.to_owned());
        while self.end_size.exceeds(END)
            && self.end.len() > 1
            && let Some(oldest) = self.end.pop_front()
        {
            self.end_size.remove(&oldest);
            self.left_out.add(&oldest);
        }
    }
}

impl Drop for Excerpt<'_> {
    fn drop(&mut self) {
        if let Size { lines: lines @ 1.., bytes } = self.left_out {
            (self.output)(&format!("(lines left out: {lines}, with {bytes} bytes)"));
        }
        self.end.iter().for_each(|line| (self.output)(line));
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    fn excerpt_of(lines: impl Iterator<Item = String>) -> Vec<String> {
        let seen = Mutex::new(Vec::new());
        let output = |line: &str| seen.lock().push(line.to_owned());
        let mut excerpt = Excerpt::new(&output);
        lines.for_each(|line| excerpt.push(&line));
        drop(excerpt);
        seen.into_inner()
    }

    #[test]
    fn many_lines_keep_their_start_and_end_and_the_rest_is_counted() {
        let kept = excerpt_of((10_000..30_000).map(|number| number.to_string()));
        assert_eq!(kept.len(), 11_002);
        assert_eq!([&kept[9_999], &kept[10_002], &kept[11_001]], ["19999", "29000", "29999"]);
        assert_eq!(kept[10_001], "(lines left out: 9000, with 54000 bytes)");
    }

    #[test]
    fn long_lines_are_bounded_by_their_bytes() {
        let kept = excerpt_of((0..1000).map(|_| "x".repeat((16 << 10) - 1)));
        assert_eq!((kept.len(), kept[65].as_str()), (64 + 2 + 16, "(lines left out: 920, with 15073280 bytes)"));
    }
}
