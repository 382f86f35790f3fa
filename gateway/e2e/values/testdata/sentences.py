"""Prints seeded weather sentences as JSON, each with the numbers that pynmea2 reads in it."""

import json
import random

import pynmea2

rng = random.Random(1)
MDA = {
    "pressure_inHg": "b_pressure_inch",
    "pressure_bar": "b_pressure_bar",
    "air_temperature": "air_temp",
    "water_temperature": "water_temp",
    "relative_humidity": "rel_humidity",
    "absolute_humidity": "abs_humidity",
    "dew_point": "dew_point",
    "direction_true": "direction_true",
    "direction_magnetic": "direction_magnetic",
    "speed_knots": "wind_speed_knots",
    "speed": "wind_speed_meters",
}


def numbers(template):
    """Puts a number, or now and then nothing, in place of each #."""
    return [f if f != "#" else "" if rng.random() < 0.2 else f"{rng.uniform(-50, 360):05.1f}" for f in template.split(",")]


def read(s):
    if s.sentence_type == "MDA":
        return {"MDA_" + code: getattr(s, name) for code, name in MDA.items()}
    if s.sentence_type == "XDR":
        return {f"XDR_{t.type}_{t.id}": t.value for t in map(s.get_transducer, range(s.num_transducers))}
    pair = {"MWV_angle_" + s.reference: s.wind_angle, "MWV_speed_" + s.reference: s.wind_speed}
    return pair if s.is_valid else dict.fromkeys(pair)


sentences = {}
for _ in range(100):
    for kind, template in [
        (pynmea2.MWV, f"#,{rng.choice('RT')},#,{rng.choice('KMN')},{rng.choice('AAV')}"),
        (pynmea2.MDA, "#,I,#,B,#,C,#,C,#,#,#,C,#,T,#,M,#,N,#,M"),
        (pynmea2.XDR, ",".join(rng.sample(["C,#,C,0", "C,#,F,1", "H,#,P,RH", "P,#,B,BARO"], rng.randint(1, 4)))),
    ]:
        line = str(kind("WI", kind.__name__, numbers(template)))
        sentences[line] = {code: None if n in (None, "") else float(n) for code, n in read(pynmea2.parse(line, check=True)).items()}
print(json.dumps(sentences))
