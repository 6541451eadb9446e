//! Opens a proxy's connections to one replica.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::body::Body;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::time::sleep;

use super::{Address, signed};

/// Shorter than the time after which common servers close an idle connection, which could cross a request.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
/// On loopback a connection is made at once, unless the port is closed or its queue is full.
const SLOW_CONNECTION: Duration = Duration::from_millis(10);
const RETRY_PERIOD: Duration = Duration::from_millis(250);

/// A TCP or Unix one.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// Leads to its replica, whatever the URI.
#[derive(Clone)]
pub struct Connector(Address);

/// Keeps its connections for further requests.
pub fn client<B: Body<Data: Send> + Send>(address: Address) -> Client<Connector, B> {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_CONNECTION)
        .build(Connector(address))
}

/// The kernel refuses only unsigned connections to a closed port, so one of those tells it from a busy one.
async fn connect_signed(address: SocketAddr, key: &str) -> io::Result<TcpStream> {
    loop {
        let socket = TcpSocket::new_v4()?;
        signed::sign(&socket, key)?;
        let unsigned = async {
            sleep(SLOW_CONNECTION).await;
            TcpStream::connect(address).await.and(Err(io::Error::other("the port is open to everyone")))
        };
        tokio::select! {
            biased;
            stream = socket.connect(address) => return stream,
            refusal = unsigned => return refusal,
            () = sleep(RETRY_PERIOD) => {}
        }
    }
}

/// One connection, outside any pool.
pub async fn connect(address: Address) -> io::Result<Box<dyn Stream>> {
    let stream = match address {
        Address::Port(port) => TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?,
        Address::SignedPort(port, key) => connect_signed((Ipv4Addr::LOCALHOST, port).into(), &key).await?,
        Address::Socket(path) => loop {
            match UnixStream::connect(&path).await {
                // Its queue is full.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(SLOW_CONNECTION).await,
                stream => return Ok(Box::new(stream?)),
            }
        },
    };
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let address = self.0.clone();
        Box::pin(async { connect(address).await.map(TokioIo::new) })
    }
}
