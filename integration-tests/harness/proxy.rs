//! A TCP proxy between two loopback ports that misbehaves on request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A new connection is closed at once.
    Refuse,
    /// A new connection is accepted, and is then as after [`Proxy::silence_connections`].
    Silence,
    /// A request that holds this text, in any letter case, is dropped with its connection.
    LoseRequest(&'static str),
    /// The server gets a request that holds this text, but the connection closes in place of its reply.
    LoseReply(&'static str),
    /// A request that holds this text waits until the next [`Proxy::heal`] or [`Proxy::inject`].
    HoldRequest(&'static str),
    /// This text is spoiled in a request, so the server ignores a header of that name.
    Spoil(&'static str),
    /// A connection closes once it has carried this many bytes from the server.
    CutAfter(usize),
    /// A connection that has carried this many bytes from the server waits as in `HoldRequest`.
    HoldAfter(usize),
}

pub struct Proxy {
    pub port: u16,
    target: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    plan: Mutex<Plan>,
    changed: Condvar,
    bytes_from_server: AtomicUsize,
}

#[derive(Default)]
struct Plan {
    fault: Option<Fault>,
    times: usize,
    struck: usize,
    struck_requests: Vec<String>,
    generation: u64,
    links: Vec<Weak<Link>>,
    closed: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    lose_reply: AtomicBool,
    silent: Mutex<bool>,
    was_cut: Condvar,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), target, shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.plan.lock().unwrap().closed) {
                if shared.strike(&[], |fault| matches!(fault, Fault::Refuse)).is_none()
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", target))
                {
                    let silent = shared.strike(&[], |fault| matches!(fault, Fault::Silence)).is_some();
                    shared.join(Link {
                        client,
                        server,
                        lose_reply: AtomicBool::new(false),
                        silent: Mutex::new(silent),
                        was_cut: Condvar::new(),
                    });
                }
            }
        });
        proxy
    }

    /// The same URL, through the proxy.
    pub fn reroute(&self, url: &str) -> String {
        url.replace(&format!("127.0.0.1:{}", self.target), &format!("127.0.0.1:{}", self.port))
    }

    /// The fault strikes so many times, in place of any earlier one.
    pub fn inject(&self, fault: Fault, times: usize) {
        let mut plan = self.shared.plan.lock().unwrap();
        (plan.fault, plan.times) = (Some(fault), times);
        plan.struck_requests.clear();
        plan.generation += 1;
        self.shared.changed.notify_all();
    }

    pub fn heal(&self) {
        self.inject(Fault::Refuse, 0);
    }

    /// How many times faults have struck.
    pub fn struck(&self) -> usize {
        self.shared.plan.lock().unwrap().struck
    }

    /// The first line of each request that the present fault has struck.
    pub fn struck_requests(&self) -> Vec<String> {
        self.shared.plan.lock().unwrap().struck_requests.clone()
    }

    pub fn bytes_from_server(&self) -> usize {
        self.shared.bytes_from_server.load(Ordering::SeqCst)
    }

    /// The present connections stay open and carry nothing more, not even the news that one side has closed.
    /// Only [`Proxy::cut_connections`] ends that. Gives their number.
    pub fn silence_connections(&self) -> usize {
        let links: Vec<_> = self.shared.plan.lock().unwrap().links.iter().filter_map(Weak::upgrade).collect();
        links.iter().for_each(|link| *link.silent.lock().unwrap() = true);
        links.len()
    }

    /// Silences the present connections, and every new one until [`Proxy::heal`].
    pub fn silence(&self) {
        self.inject(Fault::Silence, usize::MAX);
        self.silence_connections();
    }

    pub fn cut_connections(&self) {
        let links = std::mem::take(&mut self.shared.plan.lock().unwrap().links);
        links.iter().filter_map(Weak::upgrade).for_each(|link| link.cut());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.plan.lock().unwrap().closed = true;
        self.cut_connections();
        self.heal();
        // Wakes the thread that accepts, so that it ends.
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

impl Shared {
    fn join(self: &Arc<Self>, link: Link) {
        let link = Arc::new(link);
        self.plan.lock().unwrap().links.push(Arc::downgrade(&link));
        for carry in [Self::carry_requests, Self::carry_replies] {
            let (shared, link) = (self.clone(), link.clone());
            thread::spawn(move || {
                // A broken connection ends as a closed one does.
                let _ = carry(&shared, &link);
                link.wait_while_silent();
                link.cut();
            });
        }
    }

    fn carry_requests(&self, link: &Link) -> io::Result<()> {
        relay(&link.client, &link.server, |bytes| {
            link.wait_while_silent();
            let find = |text: &str| {
                bytes.windows(text.len()).position(|at| at.eq_ignore_ascii_case(text.as_bytes()))
            };
            let fault = self.strike(bytes, |fault| match fault {
                Fault::LoseRequest(text)
                | Fault::LoseReply(text)
                | Fault::HoldRequest(text)
                | Fault::Spoil(text) => find(text).is_some(),
                _ => false,
            });
            if let Some(Fault::Spoil(text)) = fault {
                bytes[find(text).unwrap()] = b'z';
            }
            link.lose_reply.fetch_or(matches!(fault, Some(Fault::LoseReply(_))), Ordering::SeqCst);
            !matches!(fault, Some(Fault::LoseRequest(_)))
        })
    }

    fn carry_replies(&self, link: &Link) -> io::Result<()> {
        let mut carried = 0;
        relay(&link.server, &link.client, |bytes| {
            link.wait_while_silent();
            carried += bytes.len();
            self.bytes_from_server.fetch_add(bytes.len(), Ordering::SeqCst);
            let fault = self.strike(
                &[],
                |fault| matches!(fault, Fault::CutAfter(limit) | Fault::HoldAfter(limit) if carried > limit),
            );
            !link.lose_reply.load(Ordering::SeqCst) && !matches!(fault, Some(Fault::CutAfter(_)))
        })
    }

    /// Uses up the planned fault once, if it applies. A hold returns when it is over.
    fn strike(&self, request: &[u8], applies: impl FnOnce(Fault) -> bool) -> Option<Fault> {
        let mut plan = self.plan.lock().unwrap();
        let fault = plan.fault.filter(|&fault| plan.times > 0 && applies(fault))?;
        plan.times -= 1;
        plan.struck += 1;
        plan.struck_requests.extend(String::from_utf8_lossy(request).lines().next().map(str::to_owned));
        if matches!(fault, Fault::HoldRequest(_) | Fault::HoldAfter(_)) {
            let generation = plan.generation;
            drop(self.changed.wait_while(plan, |plan| plan.generation == generation));
        }
        Some(fault)
    }
}

impl Link {
    fn cut(&self) {
        for side in [&self.client, &self.server] {
            // It fails only for a side that is closed already.
            let _ = side.shutdown(Shutdown::Both);
        }
        *self.silent.lock().unwrap() = false;
        self.was_cut.notify_all();
    }

    fn wait_while_silent(&self) {
        drop(self.was_cut.wait_while(self.silent.lock().unwrap(), |silent| *silent));
    }
}

fn relay(
    mut from: &TcpStream,
    mut to: &TcpStream,
    mut passes: impl FnMut(&mut [u8]) -> bool,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 || !passes(&mut buffer[..length]) {
            return Ok(());
        }
        to.write_all(&buffer[..length])?;
    }
}
