#include <hiredis/hiredis.h>

#include "interface.hpp"

namespace {

class Redis : public Interface {
    redisContext *context;
    std::string key;

    redisReply *take_reply() {
        void *reply = nullptr;
        require(redisGetReplyFromReader(context, &reply) == REDIS_OK, context->errstr);
        return static_cast<redisReply *>(reply);
    }

  public:
    explicit Redis(const Settings &settings)
        : context(redisConnectNonBlock("127.0.0.1", static_cast<int>(settings.number("port")))),
          key(settings.text("index")) {
        require(context != nullptr && context->err == 0, "cannot connect to Redis");
    }

    ~Redis() override {
        redisFree(context);
    }

    int socket() override {
        return context->fd;
    }

    // Ranges alone. Redis has no count but the length of a listing, and its Earth is 0.028% larger.
    void send(const Request &request) override {
        require(request.operation == Operation::report || request.operation == Operation::count, "Redis takes ranges");
        redisAppendCommand(context, "GEOSEARCH %s FROMLONLAT %.7f %.7f BYRADIUS %.3f m", key.c_str(), request.lon,
                           request.lat, request.radius * 6372797.560856 / 6371008.8);
    }

    bool poll(Answer &answer) override {
        redisReply *reply = take_reply();
        for (int done = 0; reply == nullptr && done == 0;)
            require(redisBufferWrite(context, &done) == REDIS_OK, context->errstr);
        if (reply == nullptr) require(redisBufferRead(context) == REDIS_OK, context->errstr), reply = take_reply();
        if (reply == nullptr) return false;
        require(reply->type != REDIS_REPLY_ERROR, reply->str);
        answer = {reply->elements};
        freeReplyObject(reply);
        return true;
    }
};

} // namespace

std::unique_ptr<Interface> open_redis(const Settings &settings) {
    return std::make_unique<Redis>(settings);
}
