//! Generates formats for `string.format` and `string.pack`, and numerals for `tonumber`.

use fastrand::Rng;

use super::pick;

fn integer(rng: &mut Rng) -> String {
    format!("{:#x}", rng.i64(..) >> rng.u32(..64))
}

fn float(rng: &mut Rng) -> String {
    match rng.u32(..5) {
        0 => pick(rng, &["0.0", "-0.0", "1/0", "-1/0", "5e-324", "1e308", "999999.5"]).into(),
        // Exact ties, where the rounding rule shows.
        1 => format!("{}/16", rng.i32(-4000..4000)),
        2 => format!("{:e}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(-300..300))),
        _ => format!("{:e}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(-7..18))),
    }
}

fn text(rng: &mut Rng) -> String {
    let letters = ["a", "b", "c", "d", "1", "2", " ", "\\n", "\\r", "\"", "\\\\", "\\xff", "\\000"];
    format!("'{}'", (0..rng.u32(..6)).map(|_| pick(rng, &letters)).collect::<String>())
}

pub fn printf(rng: &mut Rng) -> String {
    let conversion = char::from(*rng.choice(b"ddiuoxXccaAeEffgGgsssq%Fy").unwrap());
    let flags: String = (0..rng.u32(..5).saturating_sub(2))
        .map(|_| pick(rng, &["-", "-", "0", "+", " ", "#"]))
        .collect();
    let width = pick(rng, &["", "", "", "", "1", "5", "12", "30", "99"]);
    let precision = pick(rng, &["", "", "", "", "", ".", ".0", ".1", ".3", ".14", ".20", ".99"]);
    let kind = if rng.u32(..12) == 0 { 'q' } else { conversion };
    let argument = match kind {
        'd' | 'i' | 'u' | 'o' | 'x' | 'X' | 'c' => integer(rng),
        's' => text(rng),
        'q' => [integer, float, text][rng.usize(..3)](rng),
        _ => float(rng),
    };
    format!("note(string.format('<%{flags}{width}{precision}{conversion}>', {argument}))")
}

pub fn pack(rng: &mut Rng) -> String {
    let (mut format, mut arguments) = (String::new(), String::new());
    for _ in 0..rng.u32(1..5) {
        let small = |rng: &mut Rng| rng.i32(-10..130).to_string();
        let (option, argument) = match rng.u32(..12) {
            0..3 => {
                let options = ["<", ">", "=", "!", "!2", "!4", "!16", "x", " ", "Xi4", "Xh", "X"];
                format += pick(rng, &options);
                continue;
            }
            3..5 => (pick(rng, &["b", "B", "h", "H", "i", "I"]).into(), small(rng)),
            5 => (pick(rng, &["l", "L", "j", "J", "T"]).into(), integer(rng)),
            6..9 => {
                let option = format!("{}{}", pick(rng, &["i", "I"]), rng.u32(1..18));
                (option, if rng.bool() { small(rng) } else { integer(rng) })
            }
            9 => (pick(rng, &["f", "d", "n"]).into(), float(rng)),
            _ => (pick(rng, &["z", "s", "s1", "s3", "c4", "c6"]).into(), text(rng)),
        };
        format += &option;
        arguments += &format!(", {argument}");
    }
    format!(
        "note(pcall(string.packsize, '{format}'))
         local bytes = note(string.pack('{format}'{arguments}))
         note(string.unpack('{format}', bytes))
         note(pcall(string.unpack, '{format}', bytes:reverse(), {}))",
        rng.i32(-2..4)
    )
}

pub fn numeral(rng: &mut Rng) -> String {
    let digits = ["0", "1", "5", "9", "9", "25", "922337203685477580", "f", "7"];
    let run = |rng: &mut Rng| (0..rng.u32(..4)).map(|_| pick(rng, &digits)).collect::<String>();
    let numeral = [
        pick(rng, &["", "", "", "-", "+", " ", " -"]),
        pick(rng, &["", "", "0x", "0X"]),
        &run(rng),
        pick(rng, &["", "", "."]),
        &run(rng),
        pick(rng, &["", "", "", "", "e5", "E-3", "e+308", "e-320", "p4", "P-1074", "e", " ", "x"]),
    ]
    .concat();
    format!(
        "local n = tonumber('{numeral}')
         note(n, tostring(n), n and math.tointeger(n), tonumber('{numeral}', {}), tostring({}))",
        rng.u32(2..37),
        float(rng)
    )
}
