//! WAV, FLAC, MP3 and Ogg Vorbis, through Symphonia.

use std::io::{Cursor, ErrorKind};

use symphonia::core::codecs::audio::AudioDecoderOptions;
use symphonia::core::errors::Error;
use symphonia::core::formats::TrackType;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;

use super::MAX_SAMPLES;

/// A decoded file.
pub struct Sound {
    /// Frames a second.
    pub rate: u32,
    /// Each channel's samples, between -1 and 1.
    pub channels: Vec<Vec<f32>>,
}

fn explain(error: Error) -> String {
    match error {
        Error::Unsupported(what) => format!("it is not PCM WAV, FLAC, MP3 or Ogg Vorbis of a usual kind ({what})"),
        Error::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => "the sound file is cut short".into(),
        Error::ResetRequired => "the file has several streams one after another".into(),
        error => format!("the sound file is damaged, or of an unusual kind: {error}"),
    }
}

/// Decodes a whole file, without the padding that its encoder added. The format goes by the contents.
pub fn decode(bytes: impl AsRef<[u8]> + Send + Sync) -> Result<Sound, String> {
    let is_lossless = [b"RIFF", b"fLaC"].iter().any(|magic| bytes.as_ref().starts_with(*magic));
    let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
    let probed = symphonia::default::get_probe().probe(&Hint::new(), stream, Default::default(), Default::default());
    let mut format = probed.map_err(explain)?;
    let track = format.default_track(TrackType::Audio).ok_or("the file has no sound")?;
    let parameters = track.codec_params.as_ref().and_then(|it| it.audio()).ok_or("the file has no sound")?;
    let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
    let (mut decoder, id, stated) = (decoder.map_err(explain)?, track.id, track.num_frames);
    let count = parameters.channels.as_ref().map_or(1, |channels| channels.count());
    let room = stated.map_or(0, |frames| frames.min(1 << 22) as usize);
    let channels = (0..count).map(|_| Vec::with_capacity(room)).collect();
    let (mut sound, mut planes) = (Sound { rate: parameters.sample_rate.unwrap_or(0), channels }, Vec::new());
    loop {
        let packet = match format.next_packet() {
            Ok(Some(packet)) if packet.track_id == id => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            // A WAV that was written to a pipe states no length.
            Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof && stated.is_none() => break,
            Err(error) => return Err(explain(error)),
        };
        let block = decoder.decode(&packet).map_err(explain)?;
        block.copy_to_vecs_planar::<f32>(&mut planes);
        if block.spec().rate() != sound.rate || planes.len() != count {
            return Err("the sound changes its rate or its channels partway".into());
        }
        sound.channels.iter_mut().zip(&planes).for_each(|(channel, plane)| channel.extend_from_slice(plane));
        if sound.channels.iter().map(Vec::len).sum::<usize>() > MAX_SAMPLES {
            return Err(format!("the sound has more than the limit of {MAX_SAMPLES} samples"));
        }
    }
    let frames = sound.channels.first().map_or(0, Vec::len) as u64;
    match stated {
        Some(stated) if is_lossless && frames < stated => {
            Err(format!("the sound file is cut short or damaged: it has {frames} of its {stated} frames"))
        }
        _ if sound.rate == 0 || count == 0 => Err("the file states no rate or no channels".into()),
        _ => Ok(sound),
    }
}
