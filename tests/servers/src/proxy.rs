//! A TCP proxy that stands for the network between one client and a server.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Forwards a loopback port to another, and can slow, cut and count what passes.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    link: Arc<Link>,
}

impl Proxy {
    /// Starts forwarding a free port to `upstream_port` on loopback.
    pub fn start(upstream_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind a free port");
        let port = listener.local_addr().expect("a bound address").port();
        let link = Arc::new(Link::default());
        let accepting = Arc::clone(&link);
        thread::spawn(move || {
            for (id, client) in listener.incoming().flatten().enumerate() {
                if accepting.state().is_dropped {
                    break;
                }
                let link = Arc::clone(&accepting);
                // The client learns of a failure as it would in life: its connection closes.
                thread::spawn(move || link.serve(id, &client, upstream_port));
            }
        });
        Self { port, link }
    }

    /// The port that clients connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Adds `round_trip` to every exchange, half each way. Pipelined requests overlap.
    pub fn set_delay(&self, round_trip: Duration) {
        self.link.state().one_way = round_trip / 2;
    }

    /// Closes every connection, and each new one until [`heal`](Self::heal).
    pub fn cut(&self) {
        let mut state = self.link.state();
        state.is_cut = true;
        for socket in state.open.values().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Lets new connections through again.
    pub fn heal(&self) {
        self.link.state().is_cut = false;
    }

    /// How many writes clients have sent so far.
    ///
    /// Writes that arrive together count once, and one of over 64 KiB counts several times.
    pub fn round_trips(&self) -> u64 {
        self.link.requests.load(Ordering::SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.link.state().is_dropped = true;
        // Wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

#[derive(Debug, Default)]
struct Link {
    state: Mutex<State>,
    requests: AtomicU64,
}

#[derive(Debug, Default)]
struct State {
    one_way: Duration,
    is_cut: bool,
    is_dropped: bool,
    open: HashMap<usize, [TcpStream; 2]>,
}

impl Link {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, id: usize, client: &TcpStream, upstream_port: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream_port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        {
            // Under one lock, so that no connection slips past a cut.
            let mut state = self.state();
            if state.is_cut {
                return Ok(());
            }
            let sockets = [client.try_clone()?, server.try_clone()?];
            state.open.insert(id, sockets);
        }
        thread::scope(|scope| {
            scope.spawn(|| self.forward(client, &server, Some(&self.requests)));
            self.forward(&server, client, None);
        });
        self.state().open.remove(&id);
        Ok(())
    }

    /// Reads and writes on separate threads, so that a delay adds latency and limits no rate.
    fn forward(&self, mut from: &TcpStream, mut to: &TcpStream, count: Option<&AtomicU64>) {
        let (sender, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, bytes) in in_flight {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    if to.write_all(&bytes).is_err() {
                        break;
                    }
                }
                let _ = to.shutdown(Shutdown::Write);
            });
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if let Some(count) = count {
                    count.fetch_add(1, Ordering::SeqCst);
                }
                let due = Instant::now() + self.state().one_way;
                if sender.send((due, buffer[..length].to_vec())).is_err() {
                    break;
                }
            }
            drop(sender);
        });
    }
}
