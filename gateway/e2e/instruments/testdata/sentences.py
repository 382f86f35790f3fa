"""Writes sentences that pynmea2 made, sound and with a byte changed, each after pynmea2's verdict: 1 or 0."""

import random

import pynmea2

chance = random.Random(1)
for _ in range(40):
    n = [f"{chance.uniform(0, 360):.1f}" for _ in range(3)]
    talker = chance.choice(["WI", "II", "GP", "YX"])
    for sentence in (
        pynmea2.MWV(talker, "MWV", (n[0], "R", n[1], "M", "A")),
        pynmea2.MDA(talker, "MDA", ("", "I", "1.0132", "B", n[0], "C", "", "C", n[1], "", n[2], "C")),
        pynmea2.XDR(talker, "XDR", ("C", n[0], "C", "AIR TEMP", "H", n[1], "P", "RH")),
    ):
        sound = str(sentence)
        lines = [sound, sound[:-2] + sound[-2:].lower(), sound[:-3], sound[:-1], sound + "0"]
        lines += [sound[:i] + chr(chance.randrange(33, 127)) + sound[i + 1 :] for i in range(1, len(sound))]
        for line in lines:
            try:
                pynmea2.parse(line, check=True)
                print(1, line)
            except pynmea2.ParseError:
                print(0, line)
