# shellcheck shell=bash
# Sourced by `scripts/demo --ui`: a small web shop, and a team at work on it, so that every view has something to show.

add_the_shop() {
    mkdir "$1/src"
    # Everyone here wrote a moment ago, which would otherwise excuse them from an error.
    echo "line.mid_write_seconds = 0" > "$1/ortak.toml"
    cat > "$1/src/cart.ts" << 'END'
import { findProduct } from "./catalog";

export interface Line {
  sku: string;
  quantity: number;
}

/** A customer's cart. Prices are in cents. */
export class Cart {
  private lines: Line[] = [];

  add(sku: string, quantity = 1): void {
    this.lines.push({ sku, quantity });
  }

  remove(sku: string): void {
    this.lines = this.lines.filter((line) => line.sku !== sku);
  }

  isEmpty(): boolean {
    return this.lines.length === 0;
  }

  subtotal(): number {
    let sum = 0;
    for (const { sku, quantity } of this.lines) {
      sum += findProduct(sku).price * quantity;
    }
    return sum;
  }

  total(): number {
    const shipping = 499;
    return this.subtotal() + shipping;
  }
}
END
    cat > "$1/src/routes.ts" << 'END'
import { Router } from "./router";

export const routes = new Router();

// Browsing
routes.get("/", showHome);
routes.get("/products", listProducts);
routes.get("/products/:sku", showProduct);

// Buying
routes.get("/cart", showCart);
routes.post("/cart", addToCart);
routes.post("/checkout", checkOut);
END
}

play_the_team() {
    say "More agents join, and start on the cart."
    shell discounts 'ortak intent "take discount codes at checkout"'
    shell shipping 'ortak intent "ship for free from 50 euros"'
    shell discounts 'cp src/cart.ts ../cart-with-codes.ts'
    shell shipping 'sed -i "s/= 499;/= this.subtotal() >= 5000 ? 0 : 499;/" src/cart.ts'
    shell shipping 'ortak why src/cart.ts:33 "The threshold counts before any discount."'
    shell discounts 'echo "export const codes = new Map([[\"WELCOME\", 500]]);" > src/codes.ts'
    refused discounts 'sed "1a import { codes } from \"./codes\";" ../cart-with-codes.ts > src/cart.ts'
    shell discounts 'ortak catchup src/cart.ts'
    shell discounts 'sed -i -e "1a import { codes } from \"./codes\";" -e "/private lines/a\  code = \"\";" src/cart.ts'
    shell alice 'sed -i "/showHome/a routes.get(\"/about\", showAbout);" src/routes.ts'
    shell discounts 'sed -i "/addToCart/a routes.post(\"/cart/code\", applyCode);" src/routes.ts'

    say "Two of them need the same lines, and settle it between themselves."
    local discount='sed -i -e "34a\    const off = codes.get(this.code) ?? 0;" -e "35,36s/subtotal()/& - off/" src/cart.ts'
    refused discounts "$discount"
    shell discounts 'ortak tell shipping "May I have total()? The discount has to come off there."'
    shell shipping 'ortak publish && ortak tell discounts "Published, so it is all yours. Count the threshold after it."'
    shell discounts "$discount"
    shell discounts 'ortak why src/cart.ts:36 "Agreed with shipping: after the discount."'
    shell shipping 'sed -i "/checkOut/a routes.get(\"/shipping\", showRates);" src/routes.ts'

    say "A person makes a change of their own, and an agent finds the build broken."
    shell you 'echo "Ask about gift cards." > TODO.md'
    shell shipping 'ortak report --command "npx tsc" "src/routes.ts(7,22): error TS2304: Cannot find name showAbout."'
}
