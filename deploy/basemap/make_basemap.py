"""Prints the explorer's coastlines and borders, from Natural Earth's 1:50m data, which is in the public domain.

    sudo apt-get install gdal-bin libmagics++-data
    /usr/bin/python3 deploy/basemap/make_basemap.py > server/http/explorer/picture/basemap.json

Each ring or line is a string of steps in longitude and latitude, in hundredths of a degree. A step's sign goes to its
lowest bit, and it is then written in groups of five bits, lowest first, each added to 40, or to 93 if more follow.
"""

import json
import subprocess
import sys

SOURCES = {"land": "ne_50m_land.shp", "borders": "ne_50m_admin_0_boundary_lines_land.shp"}
FOLDER = "/usr/share/magics/50m"
STEPS_A_DEGREE = 100
LAST_GROUP, OTHER_GROUP = 40, 93


def lines_in(coordinates):
    if isinstance(coordinates[0][0], list):
        return [line for part in coordinates for line in lines_in(part)]
    return [coordinates]


def read_lines(name):
    command = ["ogr2ogr", "-f", "GeoJSON", "-simplify", str(1 / STEPS_A_DEGREE), "/vsistdout/", f"{FOLDER}/{name}"]
    features = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["features"]
    return [line for each in features if each["geometry"] for line in lines_in(each["geometry"]["coordinates"])]


def encode_step(step):
    bits = 2 * step if step >= 0 else -2 * step - 1
    text = ""
    while bits >= 32:
        text += chr(OTHER_GROUP + bits % 32)
        bits //= 32
    return text + chr(LAST_GROUP + bits)


def encode_line(line):
    vertices = [(0, 0), *((round(lon * STEPS_A_DEGREE), round(lat * STEPS_A_DEGREE)) for lon, lat in line)]
    return "".join(encode_step(b[0] - a[0]) + encode_step(b[1] - a[1]) for a, b in zip(vertices, vertices[1:]))


def main():
    layers = {layer: [encode_line(line) for line in read_lines(name)] for layer, name in SOURCES.items()}
    json.dump({"source": "Natural Earth 1:50m, public domain", **layers}, sys.stdout, indent=0)
    print()


if __name__ == "__main__":
    main()
