//! One client's socket, as the HTTP/2 server sees it.

use std::io::{self, IoSlice};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::authority::AuthorityRewriter;

type Callback = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Waiting {
    callbacks: Mutex<Vec<Callback>>,
    connection: AtomicWaker,
}

/// Reports when bytes have been written to the socket. Every request carries its connection's as an extension.
#[derive(Clone)]
pub struct Flushes(Weak<Waiting>);

impl Flushes {
    /// Calls back once all that the HTTP/2 server has buffered is with the operating system.
    /// If the connection closes first, the callback is dropped.
    pub fn after_next(&self, callback: impl FnOnce() + Send + 'static) {
        if let Some(waiting) = self.0.upgrade() {
            waiting.callbacks.lock().push(Box::new(callback));
            // The server flushes whenever its task runs, and may have just done so.
            waiting.connection.wake();
        }
    }
}

pub(super) struct Connection<S> {
    socket: S,
    rewriter: AuthorityRewriter,
    waiting: Arc<Waiting>,
}

impl<S> Connection<S> {
    pub fn new(socket: S) -> Self {
        Connection { socket, rewriter: AuthorityRewriter::default(), waiting: Arc::default() }
    }
}

impl<S> Connected for Connection<S> {
    type ConnectInfo = Flushes;

    fn connect_info(&self) -> Flushes {
        Flushes(Arc::downgrade(&self.waiting))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Connection<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        self.rewriter.rewrite(&mut buffer.filled_mut()[start..]);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Connection<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.waiting.connection.register(cx.waker());
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        let callbacks = mem::take(&mut *self.waiting.callbacks.lock());
        callbacks.into_iter().for_each(|callback| callback());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
