/* When measuring the points that postings name costs less than a search of vectors. */
#pragma once

#include "kinds/layered/base.h"

listing_limit vector_listing_limit;
