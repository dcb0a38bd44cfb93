//! The body of a response that has been through the layer.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};

/// Stored bytes, or the handler's own body.
pub struct ResponseBody<B: Body> {
    bytes: Bytes,
    /// The trailers or the error that ended an attempt to buffer it.
    interruption: Option<Box<Result<Frame<Bytes>, B::Error>>>,
    rest: Option<Pin<Box<B>>>,
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    pub(super) fn stored(bytes: Bytes) -> Self {
        Self { bytes, interruption: None, rest: None }
    }

    pub(super) fn passed(body: B) -> Self {
        Self { rest: Some(Box::pin(body)), ..Self::default() }
    }

    /// The whole of a body of known length within `limit`. Any other comes back with nothing lost.
    pub(super) async fn buffer(body: B, limit: usize) -> Result<Bytes, Self> {
        let length = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
        let Some(length) = length.filter(|length| *length <= limit) else {
            return Err(Self::passed(body));
        };
        let (mut body, mut bytes) = (Box::pin(body), BytesMut::with_capacity(length));
        while let Some(frame) = poll_fn(|context| body.as_mut().poll_frame(context)).await {
            match frame.as_ref().ok().and_then(Frame::data_ref) {
                Some(data) if bytes.len() + data.len() <= length => bytes.extend_from_slice(data),
                _ => return Err(Self { bytes: bytes.freeze(), interruption: Some(Box::new(frame)), rest: Some(body) }),
            }
        }
        Ok(bytes.freeze())
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if !self.bytes.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.bytes)))));
        }
        if let Some(frame) = self.interruption.take() {
            return Poll::Ready(Some(*frame));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| rest.as_mut().poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_empty() && self.interruption.is_none() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.rest {
            None => SizeHint::with_exact(self.bytes.len() as u64),
            Some(rest) if self.interruption.is_none() => rest.size_hint(),
            Some(_) => SizeHint::default(),
        }
    }
}

impl<B: Body> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { bytes: Bytes::new(), interruption: None, rest: None }
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
