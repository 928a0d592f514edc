//! A proxy that lengthens every round trip, and leaves the bandwidth alone. Tokio's timers are too coarse for it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::error::Result;

#[tokio::main(flavor = "current_thread")]
pub async fn serve(port: u16, to: u16, delay: Duration) -> Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let listener = socket.listen(4096)?;
    loop {
        let client = listener.accept().await?.0.into_std()?;
        spawn(move || carry(client, to, delay));
    }
}

fn carry(mut client: TcpStream, to: u16, delay: Duration) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", to))?;
    client.set_nonblocking(false)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    spawn(move || {
        io::copy(&mut from_server, &mut to_client).and_then(|_| to_client.shutdown(Shutdown::Both))
    });
    let (sender, receiver) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
    spawn(move || {
        for (sent, bytes) in receiver {
            sleep(delay.saturating_sub(sent.elapsed()));
            server.write_all(&bytes)?;
        }
        server.shutdown(Shutdown::Both)
    });
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = client.read(&mut buffer)?
        && sender.send((Instant::now(), buffer[..length].to_vec())).is_ok()
    {}
    Ok(())
}
