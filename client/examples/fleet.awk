# Reads cities.csv, and prints as CSV where each of a fleet of vans is at `time`, in seconds. Each van goes to and fro
# between a city of the Low Countries or their neighbours and one near it, on a bent way and at a speed of its own.

BEGIN {
    FS = ","
    VANS = 400
    DEGREES_A_SECOND = 0.025
}

# A name may hold a comma, so the position is counted from the end.
NR > 1 && $(NF - 1) > 49.5 && $(NF - 1) < 53.3 && $NF > 1.8 && $NF < 8.2 {
    cities++
    lat[cities] = $(NF - 1)
    lon[cities] = $NF
}

function gap(a, b) {
    return sqrt((lat[a] - lat[b]) ^ 2 + (0.62 * (lon[a] - lon[b])) ^ 2)
}

function any_city() {
    return int(rand() * cities) + 1
}

END {
    srand(1) # Every run makes the same fleet.
    print "id,lat,lon,seats"
    for (van = 1; van <= VANS; van++) {
        do {
            from = any_city()
            to = any_city()
        } while (gap(from, to) < 0.45 || gap(from, to) > 1.3 || rand() > gap(from, to))
        trips = time * DEGREES_A_SECOND * (0.6 + rand()) / gap(from, to) + 2 * rand()
        share = trips % 2 < 1 ? trips % 1 : 1 - trips % 1
        bend = (rand() - 0.5) * share * (1 - share) * 0.7
        north = lat[to] - lat[from]
        east = lon[to] - lon[from]
        printf "van-%d,%.5f,%.5f,%d\n", van, lat[from] + share * north + bend * east * 0.62,
            lon[from] + share * east - bend * north / 0.62, 2 + van % 7
    }
}
