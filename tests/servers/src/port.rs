//! Loopback ports that stay ours while their server is down.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that kernels give to outgoing connections, even after a Redis Cluster node
/// adds 10,000 for its bus. Otherwise a client could take a port during a restart.
const RANGE: Range<u16> = 10_000..20_000;

/// A TCP port that no other user of this crate will pick, in this process or another.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// The UDP port of the same number serves as a lock that the kernel frees when we die.
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        (0..1000).find_map(|_| Self::claim(fastrand::u16(RANGE))).expect("no free loopback port")
    }

    fn claim(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let _claim = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self { number, _claim })
    }
}
